#pragma once

#include <optional>

#include "cpu/copy/strided.h"   // IWYU pragma: export
#include "cpu/reduce/reduce.h"  // IWYU pragma: export
#include "ops/op_family.h"      // IWYU pragma: export

// What the shape rules, kernels and gradient rules of the array ops and reductions share.

namespace capstan {

using cpu::AxisSplit;
using cpu::Combiner;
using cpu::Strided;

// Shape rules.

// Output 0 has this shape, and the handle data of `source`.
void SetRearranged(ShapeContext& c, const Tensor& source, const Shape& shape);
Shape WithDim(const Shape& shape, int axis, int64_t dim);
Shape WithInsertedDim(const Shape& shape, int axis, int64_t dim);
// Arithmetic in which an unknown operand, a negative one, gives kUnknownDim. It fails on overflow.
int64_t AddDims(int64_t a, int64_t b);
int64_t MultiplyDims(int64_t a, int64_t b);
// A scalar input that must not be negative, or kUnknownDim.
int64_t SizeFrom(const ShapeContext& c, int input);
// A one-element input as an axis of `rank` dimensions, if both are known.
std::optional<int> AxisFrom(const ShapeContext& c, int input, int rank);
// 1 for each of the `rank` axes that is listed, and 0 for the others. Fails if one repeats.
Dims MaskOfAxes(const Dims& axes, int rank);
// Fails unless the integer `dtype` can hold every position in [0, count).
void CheckPositionsFit(int64_t count, DType dtype);

// Kernels.

// The elements of `window`, which lies in `source`, as a tensor of `shape`. It shares the memory of
// `source` if they are contiguous and not so few that they would keep much else alive.
Tensor Extract(const Tensor& source, const Strided& window, const Shape& shape);
// A tensor with the elements of input `i` that the kernel may write, set as output 0.
const Tensor& OutputCopyOf(KernelContext& c, int i);

// Gradient rules. Sizes, axes and shapes are int32 tensors unless a dtype is given.

Tensor Concat(Tensors parts, int64_t axis = 0);
Tensor Reshape(const Tensor& x, const Tensor& shape);
Tensor ExpandDims(const Tensor& x, int64_t axis);
Tensor Gather(const Tensor& params, const Tensor& indices);
Tensor Transpose(const Tensor& x, const Tensor& order);
// [begin, end).
Tensor Iota(const Tensor& begin, const Tensor& end);
// The first `count` elements of a vector, and the ones after those.
Tensor Head(const Tensor& vector, const Tensor& count);
Tensor Tail(const Tensor& vector, const Tensor& count);
// The product of a vector's elements, as a vector of one.
Tensor ProductOf(const Tensor& vector);
// Axes of `like` in [-rank, rank), as int32 in [0, rank).
Tensor NonNegativeAxes(const Tensor& axes, const Tensor& like);
// `x` with dimensions of 1 added at the end, up to the rank of `like`.
Tensor AlignLeading(const Tensor& x, const Tensor& like);
// `x` where `keep`, which covers its leading dimensions, is true, and zeros elsewhere.
Tensor Masked(const Tensor& keep, const Tensor& x);
// 1 where `x` equals `y` and 0 elsewhere, in their dtype.
Tensor OnesWhereEqual(const Tensor& x, const Tensor& y);
// The rule of an op that changes only the shape of input 0.
Gradients ReshapeBack(const Backward& b);

}  // namespace capstan
