#pragma once

#include "core/tensor.h"

namespace capstan::cpu {

// Whether no part of a floating-point or complex tensor is NaN or infinite. With `squares`, which
// is for float32 and float64, whether none would be once it is squared. One pass, with no output.
bool AllFinite(const Tensor& x, bool squares = false);

}  // namespace capstan::cpu
