#pragma once

#include "runtime/call.h"

// Quantization in stock ops. The codes are held in float32.

namespace capstan {

// The integers nearest to `steps`, plus `zero` unless it is absent, kept from `least` to `most`.
// The gradient passes straight through the rounding, wherever the code is within those bounds.
Tensor NearestIntegers(const Tensor& steps, const Tensor& zero, int64_t least, int64_t most);

}  // namespace capstan
