#pragma once

#include <span>

#include "core/tensor.h"

// Whatever could stop an optimizer's step halfway, or ruin a weight, is found before the step.

namespace capstan::nn {

// A variable that has a gradient, which is sparse if there are rows.
struct Target {
  size_t position;  // In the caller's list.
  Tensor variable;
  Tensor gradient;
  Tensor rows;
};

void RequireDistinct(TensorSpan variables);

// As far as the types tell.
void RequireFit(const Target& target);

// Fails, naming the variable, for a gradient that is NaN or infinite, or with `squares` would be
// once squared. In a trace it adds ops that do so, and that check what RequireFit could not.
void RequireSound(TensorSpan variables, std::span<Target> targets, bool squares);

// The same for a value that is to be assigned. Use the result in its place.
Tensor Sound(const Tensor& value, const TensorType& type, const std::string& subject);

}  // namespace capstan::nn
