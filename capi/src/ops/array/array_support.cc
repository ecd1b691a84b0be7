#include "ops/array/array_support.h"

namespace capstan {

void SetRearranged(ShapeContext& c, const Tensor& source, const Shape& shape) {
  if (kHandle.Contains(source.dtype())) c.SetLike(0, source);
  c.SetShape(0, shape);
}

Shape WithDim(const Shape& shape, int axis, int64_t dim) {
  if (!shape.has_rank()) return shape;
  Dims dims = shape.dims();
  dims[axis] = dim;
  return dims;
}

Shape WithInsertedDim(const Shape& shape, int axis, int64_t dim) {
  if (!shape.has_rank()) return shape;
  Dims dims = shape.dims();
  dims.insert(dims.begin() + axis, dim);
  return dims;
}

int64_t AddDims(int64_t a, int64_t b) { return a < 0 || b < 0 ? kUnknownDim : CheckedAdd(a, b); }

int64_t MultiplyDims(int64_t a, int64_t b) {
  if (a == 0 || b == 0) return 0;
  return a < 0 || b < 0 ? kUnknownDim : CheckedMultiply(a, b);
}

int64_t SizeFrom(const ShapeContext& c, int input) {
  c.WithRank(input, 0);
  const std::optional<int64_t> size = c.KnownInt(input);
  if (size && *size < 0) {
    Fail(Code::kInvalidArgument, "{} must not be negative, got {}", c.input_name(input), *size);
  }
  return size.value_or(kUnknownDim);
}

std::optional<int> AxisFrom(const ShapeContext& c, int input, int rank) {
  const std::optional<int64_t> axis = c.KnownInt(input);
  if (!axis || rank < 0) return std::nullopt;
  return NormalizeAxis(*axis, rank);
}

Dims MaskOfAxes(const Dims& axes, int rank) {
  Dims mask(rank, 0);
  for (const int64_t axis : axes) {
    Check(++mask[NormalizeAxis(axis, rank)] == 1, "axes {} name axis {} of {} twice", axes, axis,
          rank);
  }
  return mask;
}

void CheckPositionsFit(int64_t count, DType dtype) {
  const size_t bits = 8 * SizeOf(dtype) - (kSigned.Contains(dtype) ? 1 : 0);
  Check(bits >= 63 || count <= int64_t{1} << bits, "{} cannot hold positions up to {}", dtype,
        count - 1);
}

Tensor Extract(const Tensor& source, const Strided& window, const Shape& shape) {
  const int64_t size = shape.NumElements();
  if (size > 0 && size >= source.size() / 4 && window.IsContiguous()) {
    return source.View(source.dtype(), shape, window.data - source.data<char>());
  }
  Tensor result = Tensor::Allocate(source.dtype(), shape);
  if (size > 0) cpu::Copy(window, Strided::Of(result, window.dims));
  return result;
}

const Tensor& OutputCopyOf(KernelContext& c, int i) {
  const Tensor& x = c.input(i);
  // Taking over an input that nothing else reads makes a loop of updates linear, not quadratic.
  if (!x.IsUnique() || c.AllocateInPlace(0).raw() != x.raw()) c.SetOutput(0, cpu::CloneOf(x));
  return c.output(0);
}

Tensor Concat(Tensors parts, int64_t axis) {
  if (parts.size() == 1) return parts[0];
  parts.push_back(Int(axis));
  return Call<"ConcatV2">(parts);
}

Tensor Reshape(const Tensor& x, const Tensor& shape) { return Call<"Reshape">({x, shape}); }

Tensor ExpandDims(const Tensor& x, int64_t axis) { return Call<"ExpandDims">({x, Int(axis)}); }

Tensor Gather(const Tensor& params, const Tensor& indices) {
  return Call<"GatherV2">({params, indices, Int(0)});
}

Tensor Transpose(const Tensor& x, const Tensor& order) { return Call<"Transpose">({x, order}); }

Tensor Iota(const Tensor& begin, const Tensor& end) {
  return Call<"Range">({begin, end, Int(1, end.dtype())});
}

namespace {

Tensor AsVector(const Tensor& x) {
  const std::optional<Dims> values = KnownInts(x);
  return values ? Ints(*values) : Reshape(x, Dims{-1});
}

}  // namespace

Tensor Head(const Tensor& vector, const Tensor& count) {
  return Call<"StridedSlice">({vector, Ints({0}), AsVector(count), Ints({1})});
}

Tensor Tail(const Tensor& vector, const Tensor& count) {
  return Call<"StridedSlice">({vector, AsVector(count), Ints({0}), Ints({1})}, {{"end_mask", 1}});
}

Tensor ProductOf(const Tensor& vector) {
  return Call<"Prod">({vector, Int(0)}, {{"keep_dims", true}});
}

Tensor NonNegativeAxes(const Tensor& axes, const Tensor& like) {
  std::optional<Dims> values = KnownInts(axes);
  if (!values || like.rank() < 0) {
    return Call<"FloorMod">({Cast(axes, DType::kInt32), RankOf(like)});
  }
  for (int64_t& axis : *values) axis = NormalizeAxis(axis, like.rank());
  return Literal(Tensor::OfInts(*values).Reshaped(axes.Known()->shape()));
}

Tensor AlignLeading(const Tensor& x, const Tensor& like) {
  if (x.rank() < 0 || like.rank() < 0) {
    const Tensor ones = Call<"OnesLike">({Tail(ShapeOf(like, DType::kInt64), RankOf(x))});
    return Reshape(x, Concat({ShapeOf(x, DType::kInt64), ones}));
  }
  Tensor aligned = x;
  while (aligned.rank() < like.rank()) aligned = ExpandDims(aligned, -1);
  return aligned;
}

Tensor Masked(const Tensor& keep, const Tensor& x) {
  return Select(AlignLeading(keep, x), x, ScalarLike(0, x));
}

Tensor OnesWhereEqual(const Tensor& x, const Tensor& y) {
  return Cast(Call<"Equal">({x, y}), x.dtype());
}

Gradients ReshapeBack(const Backward& b) { return ReshapeLike(b.grad(0), b.input_like(0)); }

}  // namespace capstan
