#pragma once

#include <functional>

#include "core/tensor.h"
#include "nn/catalog/catalog.h"

namespace capstan::nn {

// Computes, with ops, the float64 factor on the learning rate from the int64 step number.
// An empty one is constant.
using Schedule = std::function<Tensor(const Tensor& step)>;

struct ScheduleEntry : Description {
  static constexpr std::string_view kKind = "schedule";

  using Description::Description;

  void Make(std::function<Schedule(const Arguments&)> body) { make = std::move(body); }

  std::function<Schedule(const Arguments&)> make;
};

}  // namespace capstan::nn
