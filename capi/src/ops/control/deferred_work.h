#pragma once

#include <functional>

#include "core/tensor.h"

namespace capstan {

// Work that needs concrete tensors, put off until a trace runs. It is the first input of the ops
// CapstanDistributedStep and CapstanUpdateMetric, which hand it their other inputs.
struct DeferredWork final : HandleTarget {
  explicit DeferredWork(std::function<void(TensorSpan)> body) : run(std::move(body)) {}
  Ref<const HandleData> Describe() const override { return nullptr; }

  const std::function<void(TensorSpan)> run;
};

}  // namespace capstan
