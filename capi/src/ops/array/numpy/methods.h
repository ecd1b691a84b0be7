#pragma once

#include "core/tensor.h"

// What NumPy has one function for, and TensorFlow no single op. All work in the current frame.
// capstan/arrays.h says what they give.

namespace capstan {

Tensor SwappedWithLast(const Tensor& x, int64_t axis);

Tensor VarianceOf(const Tensor& x, const Tensor& axes, bool keep_dims, int ddof, bool root);
Tensor SoftmaxAlong(const Tensor& x, int axis, bool log);
// These give the values, and then their int64 positions.
Tensors TopAlong(const Tensor& x, int k, int axis);
Tensors SortedAlong(const Tensor& x, int axis, bool descending);

Tensor IdentityMatrix(int rows, int columns, DType dtype);
Tensor EvenlySpaced(double start, double stop, int count, DType dtype);

}  // namespace capstan
