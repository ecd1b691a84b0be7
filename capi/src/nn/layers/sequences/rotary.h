#pragma once

#include "core/tensor.h"

namespace capstan::nn {

// The positions of the steps of `x` [batch, time, ...], counted from the int32 scalar `first`.
Tensor PositionsOf(const Tensor& x, const Tensor& first);

// Turns feature i with feature i + n/2, of the n in the last axis of `x` [batch, time, ...], by the
// angle position / base^(2i/n). `positions` are [time] or [batch, time].
Tensor Rotated(const Tensor& x, const Tensor& positions, double base);

}  // namespace capstan::nn
