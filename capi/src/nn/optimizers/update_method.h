#pragma once

#include <functional>
#include <string>
#include <vector>

#include "autodiff/callback.h"
#include "nn/catalog/catalog.h"

namespace capstan::nn {

// How one variable is updated: by a stock op that takes the variable, its slots, and scalars around
// the gradient, or else by the host.
struct UpdateMethod {
  Ref<const Op> op;
  // If there is one, a sparse gradient moves only its own rows and their slots. It takes the inputs
  // of `op`, with the rows after the gradient.
  Ref<const Op> op_on_rows = nullptr;
  std::vector<std::string> slots;
  double initial_slot_value = 0;
  // From the learning rate, which has the variable's dtype, and the number of steps before this.
  std::function<Tensors(const Tensor& rate, const Tensor& step)> scalars;
  int scalars_after_gradient = 0;
  // Averages of squares need more range and precision than the 16-bit floats have.
  bool squares_gradients = false;
  double weight_decay = 0;
  // See Capstan_NewHostOptimizer.
  Ref<const Callback> host = nullptr;
};

// Its first argument is the learning rate.
struct OptimizerEntry : Description {
  static constexpr std::string_view kKind = "optimizer";

  using Description::Description;

  void Method(std::function<UpdateMethod(const Arguments&)> body) { method = std::move(body); }

  std::function<UpdateMethod(const Arguments&)> method;
};

}  // namespace capstan::nn
