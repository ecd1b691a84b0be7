#pragma once

#include <functional>

#include "core/tensor.h"

namespace capstan {

// The first input of the op CapstanDistributedStep: what it does with the others on each run.
struct DeferredTrainingStep final : HandleTarget {
  explicit DeferredTrainingStep(std::function<void(TensorSpan)> body) : run(std::move(body)) {}
  Ref<const HandleData> Describe() const override { return nullptr; }

  const std::function<void(TensorSpan)> run;
};

}  // namespace capstan
