#pragma once

#include <functional>

#include "core/tensor.h"
#include "nn/catalog/catalog.h"

namespace capstan::nn {

// Every loss also gets the argument `reduction`, and takes weights.
struct LossEntry : Description {
  static constexpr std::string_view kKind = "loss";

  using Body =
      std::function<Tensor(const Tensor& labels, const Tensor& predictions, const Arguments&)>;

  LossEntry(std::string_view signature, std::string_view documentation);

  // `body` gives one value for each example. `second_input` is "predictions" or "logits".
  void Each(std::string_view second_input, Body body);

  std::string predictions;
  Body each;
};

// In the current frame. See capstan/loss.h. `weights` may be absent.
Tensor Loss(std::string_view kind, std::string_view arguments, const Tensor& labels,
            const Tensor& predictions, const Tensor& weights = {});

}  // namespace capstan::nn
