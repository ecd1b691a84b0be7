#pragma once

#include "core/tensor.h"

// How layers leave padding out. A mask covers the leading axes of `x`, and may be absent.

namespace capstan::nn {

// The mask of a sequence, which must be [batch, time] if there is one.
Tensor TimeMaskOf(const Tensor& x);

// With axes of length 1 at its end, up to that rank.
Tensor MaskOfRank(const Tensor& mask, int rank);

// `x` with `value` in its masked steps, whatever they held.
Tensor WithPaddingAt(const Tensor& x, const Tensor& mask, double value);

// It is 0 where no step is real.
Tensor MeanOfRealSteps(const Tensor& x, const Tensor& mask, const Dims& axes, bool keep_dims);

}  // namespace capstan::nn
