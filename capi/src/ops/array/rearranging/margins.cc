#include "ops/array/rearranging/margins.h"

#include "ops/array/array_support.h"

namespace capstan {

Margins Margins::From(const ShapeContext& c, int input, int64_t rank) {
  const Shape shape = c.WithRank(input, 2);
  if (!shape.IsCompatibleWith({rank, 2}) || shape[0] > kMaxRank) {
    Fail(Code::kInvalidArgument, "{} must have shape {}, got {}", c.input_name(input),
         Shape{rank, 2}, c.input(input));
  }
  rank = MergeDims(rank, shape[0]);
  if (rank < 0) return {.has_rank = false};
  Margins margins{Dims(rank, kUnknownDim), Dims(rank, kUnknownDim)};
  if (const std::optional<Dims> amounts = c.KnownInts(input)) {
    for (int64_t i = 0; i < 2 * rank; ++i) {
      if ((*amounts)[i] < 0) {
        Fail(Code::kInvalidArgument, "{} must not be negative, got {}", c.input_name(input),
             *amounts);
      }
      (i % 2 == 0 ? margins.before : margins.after)[i / 2] = (*amounts)[i];
    }
  }
  return margins;
}

int64_t Margins::Grow(int axis, int64_t dim) const {
  return AddDims(dim, AddDims(before[axis], after[axis]));
}

int64_t Margins::Shrink(int axis, int64_t dim) const {
  const int64_t both = AddDims(before[axis], after[axis]);
  if (both < 0 || dim < 0) return kUnknownDim;
  Check(both <= dim, "cannot remove {} and {} from a dimension of {}", before[axis], after[axis],
        dim);
  return dim - both;
}

Shape Margins::Grow(const Shape& shape) const {
  Dims dims;
  for (int axis = 0; axis < rank(); ++axis) dims.push_back(Grow(axis, shape[axis]));
  return has_rank ? Shape(dims) : Shape::Unknown();
}

Shape Margins::Shrink(const Shape& shape) const {
  Dims dims;
  for (int axis = 0; axis < rank(); ++axis) dims.push_back(Shrink(axis, shape[axis]));
  return has_rank ? Shape(dims) : Shape::Unknown();
}

Tensor Padded(const Tensor& x, const Margins& margins, const Tensor& value) {
  const Shape shape = margins.Grow(x.shape());
  if (shape == x.shape()) return x;
  Tensor out = Tensor::Allocate(x.dtype(), shape);
  const Tensor filler = value ? value : Tensor::Zeros(x.dtype(), Shape());
  Strided window = Strided::Of(out);
  for (int axis = 0; axis < x.rank(); ++axis) {
    const int64_t before = margins.before[axis];
    if (x.dim(axis) == shape[axis]) continue;
    cpu::Fill(filler, Strided(window).Narrow(axis, 0, before));
    cpu::Fill(filler, Strided(window).Narrow(axis, before + x.dim(axis), margins.after[axis]));
    window.Narrow(axis, before, x.dim(axis));
  }
  cpu::Copy(Strided::Of(x), window);
  return out;
}

Tensor Cropped(const Tensor& x, const Margins& margins) {
  const Shape shape = margins.Shrink(x.shape());
  Strided window = Strided::Of(x);
  for (int axis = 0; axis < x.rank(); ++axis)
    window.Narrow(axis, margins.before[axis], shape[axis]);
  return Extract(x, window, shape);
}

}  // namespace capstan
