#pragma once

#include "core/tensor.h"

// Draws from the process-wide stream, as ops in the current frame. See capstan/random.h.

namespace capstan::nn {

Tensor RandomUniform(DType dtype, const Dims& dims, double low, double high);
Tensor RandomNormal(DType dtype, const Dims& dims, double mean, double stddev, bool truncated);
Tensor RandomIntegers(DType dtype, const Dims& dims, int64_t low, int64_t high);
Tensor RandomPermutation(int count);

}  // namespace capstan::nn
