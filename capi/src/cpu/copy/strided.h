#pragma once

#include <cstdint>

#include "core/tensor.h"

namespace capstan::cpu {

// A window on a tensor's memory, which it does not keep alive. Strides count elements, and may be
// zero or negative. Nothing here checks its arguments: shape rules have done that.
struct Strided {
  static Strided Of(const Tensor& tensor) { return Of(tensor, tensor.shape().dims()); }
  // The tensor as if it were reshaped to `dims`.
  static Strided Of(const Tensor& tensor, const Dims& dims) {
    return {tensor.dtype(), tensor.data<char>(), dims, StridesOf(dims)};
  }

  // Keeps `size` positions of `axis`, from `begin` and `spacing` apart.
  Strided& Narrow(int axis, int64_t begin, int64_t size, int64_t spacing = 1);
  Strided& Reverse(int axis) { return Narrow(axis, dims[axis] - 1, dims[axis], -1); }
  // Axis i becomes what axis order[i] was.
  Strided& Permute(const Dims& order);
  // NumPy's broadcasting. Leading dimensions of 1 that `target` lacks are dropped.
  Strided& BroadcastTo(const Dims& target);

  bool IsEmpty() const;
  // Whether the elements lie in row-major order with no gaps.
  bool IsContiguous() const;

  DType dtype;
  char* data;
  Dims dims;
  Dims strides;
};

// Copies between windows of the same dtype and dims that do not overlap, on several threads if that
// pays. No two elements of `to` share an address.
void Copy(const Strided& from, const Strided& to);

// Sets every element of `to` to the only element of `value`.
void Fill(const Tensor& value, const Strided& to);

// Tensor::Clone and Tensor::Zeros, on several threads if that pays.
Tensor CloneOf(const Tensor& tensor);
Tensor ZerosOf(DType dtype, const Shape& shape);

}  // namespace capstan::cpu
