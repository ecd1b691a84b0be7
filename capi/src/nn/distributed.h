#pragma once

#include <map>

#include "nn/optimizers/optimizer.h"

// Data-parallel training. See capstan/distributed.h.

namespace capstan::nn {

void BroadcastVariables(TensorSpan variables, int root);

// Wraps an optimizer's steps so that every rank takes the same one, with the mean gradients.
class DistributedSteps {
 public:
  // Broadcasts `variables` and the optimizer's state, and sends its later steps through Apply.
  static void Wrap(Optimizer& optimizer, TensorSpan variables);

  // In the current frame. The arguments are those of Optimizer::Apply.
  static void Apply(Optimizer& optimizer, TensorSpan variables, TensorSpan gradients,
                    TensorSpan row_indices);

 private:
  static void Run(Optimizer& optimizer, TensorSpan variables, TensorSpan gradients,
                  TensorSpan row_indices);
  static void Trace(Optimizer& optimizer, TensorSpan variables, TensorSpan gradients,
                    TensorSpan row_indices);
  // From the number that all ranks know a variable by, to its position in `variables`. Fails for
  // one that was not distributed.
  static std::map<size_t, size_t> SharedNumbers(const Optimizer& optimizer, TensorSpan variables);
};

}  // namespace capstan::nn
