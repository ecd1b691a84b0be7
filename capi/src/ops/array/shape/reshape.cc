// Ops that give the same memory another shape or dtype.

#include <algorithm>

#include "ops/array/array_support.h"

namespace capstan {
namespace {

void ReshapeShape(ShapeContext& c) {
  c.WithRankAtMost(1, 1);
  Check(c.input(1).size() <= kMaxRank, "shape is {}, but the rank limit is {}", c.input(1),
        kMaxRank);
  const Tensor& x = c.input(0);
  const std::optional<Dims> wanted = c.PartialInts(1);
  if (!wanted) return SetRearranged(c, x, Shape::Unknown());

  Dims dims = *wanted;
  int64_t* open = nullptr;
  int64_t product = 1;
  for (int64_t& dim : dims) {
    if (dim == -1) {
      Check(open == nullptr, "shape {} has more than one -1", *wanted);
      open = &dim;
    } else if (dim == kUnknownValue && !c.input(1).has_data()) {
      dim = product = kUnknownDim;
    } else {
      Check(dim >= 0, "shape {} has a negative dimension", *wanted);
      if (dim > 0) product = MultiplyDims(product, dim);
    }
  }
  if (x.size() >= 0 && product >= 0) {
    if (open != nullptr) {
      // Zeros on both sides cancel, so that [0,6] can become [0,-1,2].
      int64_t size = x.size();
      if (std::ranges::count(dims, 0) > 0) {
        size = 1;
        for (const int64_t dim : x.shape().dims()) size *= std::max<int64_t>(dim, 1);
      }
      *open = size / product;
    }
    Check(Shape(dims).NumElements() == x.size(), "cannot reshape {} to {}", x, *wanted);
  }
  SetRearranged(c, x, dims);
}

void ExpandDimsShape(ShapeContext& c) {
  const Shape& shape = c.shape(0);
  const int rank = shape.has_rank() ? shape.rank() + 1 : -1;
  const std::optional<int> axis = AxisFrom(c, 1, rank);
  SetRearranged(c, c.input(0), axis ? WithInsertedDim(shape, *axis, 1) : Shape::OfRank(rank));
}

void SqueezeShape(ShapeContext& c) {
  const Shape& shape = c.shape(0);
  const auto& axes = c.attr<Dims>("squeeze_dims");
  if (!shape.has_rank() || (axes.empty() && !shape.IsFullyKnown())) {
    return SetRearranged(c, c.input(0), Shape::Unknown());
  }
  Dims listed(shape.rank(), 0);
  for (const int64_t axis : axes) {
    listed[NormalizeAxis(axis, shape.rank())] = 1;
    Check(DimsAgree(shape[axis], 1), "axis {} of {} is not of size 1", axis, c.input(0));
  }
  Dims dims;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (axes.empty() ? shape[axis] != 1 : listed[axis] == 0) dims.push_back(shape[axis]);
  }
  SetRearranged(c, c.input(0), dims);
}

void BitcastShape(ShapeContext& c) {
  const auto from = static_cast<int64_t>(SizeOf(c.input(0).dtype()));
  const auto to = static_cast<int64_t>(SizeOf(c.output_dtype(0)));
  const Shape& shape = c.shape(0);
  if (from >= to) return c.SetShape(0, from == to ? shape : shape.Concat({from / to}));
  Check(!shape.IsScalar() && DimsAgree(shape[-1], to / from),
        "the last dimension of {} must be {} to make {}", c.input(0), to / from, c.output_dtype(0));
  c.SetShape(0, shape.Slice(0, -1));
}

void ShareMemory(KernelContext& c) {
  c.SetOutput(0, c.input(0).View(c.output_dtype(0), c.output_shape(0), 0));
}

void Bitcast(KernelContext& c) {
  const Tensor view = c.input(0).View(c.output_dtype(0), c.output_shape(0), 0);
  // A slice of narrow elements may start where a wide one cannot.
  const bool aligned = reinterpret_cast<uintptr_t>(view.raw()) % SizeOf(view.dtype()) == 0;
  c.SetOutput(0, aligned ? view : view.Clone());
}

}  // namespace

CAPSTAN_OP_FAMILY(Reshape) {
  ops.Add("Reshape(tensor: T, shape: Tshape) -> (output: T) [T: type, Tshape: index = int32]")
      .Shape(ReshapeShape)
      .Kernel(ShareMemory)
      .Gradient(Saves::Shapes(), ReshapeBack);
  ops.Add("ExpandDims(input: T, dim: Tdim) -> (output: T) [T: type, Tdim: index = int32]")
      .Shape(ExpandDimsShape)
      .Kernel(ShareMemory)
      .Gradient(Saves::Shapes(), ReshapeBack);
  ops.Add("Squeeze(input: T) -> (output: T) [T: type, squeeze_dims: list(int) >= 0 = []]")
      .Shape(SqueezeShape)
      .Kernel(ShareMemory)
      .Gradient(Saves::Shapes(), ReshapeBack);
  ops.Add("Bitcast(input: T) -> (output: type) [T: numeric, type: numeric]")
      .Shape(BitcastShape)
      .Kernel(Bitcast)
      .LacksGradient();
}

}  // namespace capstan
