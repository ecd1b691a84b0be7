#pragma once

#include "core/tensor.h"

namespace capstan::onnx {

Dims AxesUpTo(int rank);
Dims InverseOf(const Dims& permutation);

// These add and remove an axis of length 1.
Tensor WithAxis(const Tensor& x, int64_t axis);
Tensor WithoutAxis(const Tensor& x, int64_t axis);

}  // namespace capstan::onnx
