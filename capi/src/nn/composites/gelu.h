#pragma once

#include "core/tensor.h"

namespace capstan::nn {

// `x` times the normal distribution function.
Tensor Gelu(const Tensor& x);
// The same, with that function approximated by a hyperbolic tangent.
Tensor TanhGelu(const Tensor& x);

}  // namespace capstan::nn
