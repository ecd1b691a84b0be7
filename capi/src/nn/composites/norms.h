#pragma once

#include "core/tensor.h"

// These compute in the dtype of `x`, which `scale` and `bias` must have too.

namespace capstan::nn {

struct Normalized {
  Tensor y;
  Tensor mean;
  Tensor variance;
};

// Brings `x` to a mean of 0 and a variance of 1 over `axes`, scales it, and adds `bias` unless that
// is absent. Without `keep_dims`, the axes must be the leading ones.
Normalized LayerNorm(const Tensor& x, const Dims& axes, const Tensor& scale, const Tensor& bias,
                     double epsilon, bool keep_dims = true);

// Brings `x` to a root mean square of 1 over `axes`, and scales it. It takes the mean to be 0, and
// leaves that absent.
Normalized RmsNorm(const Tensor& x, const Dims& axes, const Tensor& scale, double epsilon);

}  // namespace capstan::nn
