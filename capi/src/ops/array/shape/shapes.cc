// Ops whose results are shapes, sizes and axes.

#include "ops/array/array_support.h"

namespace capstan {
namespace {

void VectorsOfRank(ShapeContext& c) {
  for (int i = 0; i < c.num_outputs(); ++i) c.SetShape(i, {c.shape(i).rank()});
}

void Shapes(KernelContext& c) {
  for (int i = 0; i < c.num_outputs(); ++i) {
    c.SetOutput(i, Tensor::OfInts(c.shape(i).dims(), c.output_dtype(i)));
  }
}

void Size(KernelContext& c) {
  const int64_t size = c.input(0).size();
  const bool is_wide = c.output_dtype(0) == DType::kInt64;
  Check(is_wide || size <= INT32_MAX, "the size of {} does not fit in int32", c.input(0));
  c.SetOutput(0, is_wide ? Tensor::Of(size) : Tensor::Of(static_cast<int32_t>(size)));
}

// What the shapes in inputs 0 and 1 broadcast to.
Shape BroadcastOfArguments(const ShapeContext& c) {
  const Shape a = c.ShapeFrom(0);
  const Shape b = c.ShapeFrom(1);
  if (std::optional<Shape> shape = Broadcast(a, b)) return std::move(*shape);
  Fail(Code::kInvalidArgument, "shapes do not broadcast: {} and {}", a, b);
}

void BroadcastGradientArgs(KernelContext& c) {
  const Shape shapes[] = {c.ShapeFrom(0), c.ShapeFrom(1)};
  const int rank = std::max(shapes[0].rank(), shapes[1].rank());
  for (int i = 0; i < 2; ++i) {
    const int added = rank - shapes[i].rank();
    Dims axes;
    for (int axis = 0; axis < rank && shapes[0] != shapes[1]; ++axis) {
      if (axis < added || shapes[i][axis - added] == 1) axes.push_back(axis);
    }
    c.SetOutput(i, Tensor::OfInts(axes, c.output_dtype(i)));
  }
}

void ConcatOffsetShape(ShapeContext& c) {
  c.WithRank(0, 0);
  for (int i = 1; i < c.num_inputs(); ++i) {
    c.WithRank(i, 1);
    c.SetShape(i - 1, c.SameShape(1, i));
  }
}

void ConcatOffset(KernelContext& c) {
  const Shape first = c.ShapeFrom(1);
  const int axis = NormalizeAxis(c.input(0).ToInt(), first.rank());
  Dims offset(first.rank(), 0);
  for (int i = 0; i < c.num_outputs(); ++i) {
    const Shape shape = c.ShapeFrom(i + 1);
    Check(WithDim(shape, axis, first[axis]) == first, "shapes {} and {} differ outside axis {}",
          first, shape, axis);
    c.SetOutput(i, Tensor::OfInts(offset, c.output_dtype(i)));
    offset[axis] = CheckedAdd(offset[axis], shape[axis]);
  }
}

}  // namespace

CAPSTAN_OP_FAMILY(Shapes) {
  ops.Add("Shape(input: T) -> (output: out_type) [T: type, out_type: index = int32]")
      .Shape(VectorsOfRank)
      .Kernel(Shapes)
      .NotDifferentiable();
  ops.Add(
         "ShapeN(input: N*T) -> (output: N*out_type) "
         "[N: int >= 1, T: type, out_type: index = int32]")
      .Shape(VectorsOfRank)
      .Kernel(Shapes)
      .NotDifferentiable();
  ops.Add("Size(input: T) -> (output: out_type) [T: type, out_type: index = int32]")
      .Shape(ScalarOutputs)
      .Kernel(Size)
      .NotDifferentiable();
  ops.Add("Rank(input: T) -> (output: int32) [T: type]")
      .Shape(ScalarOutputs)
      .Kernel([](KernelContext& c) { c.SetOutput(0, Tensor::Of<int32_t>(c.shape(0).rank())); })
      .NotDifferentiable();
  ops.Add("BroadcastArgs(s0: T, s1: T) -> (r0: T) [T: index = int32]")
      .Shape([](ShapeContext& c) { c.SetShape(0, {BroadcastOfArguments(c).rank()}); })
      .Kernel([](KernelContext& c) {
        c.SetOutput(0, Tensor::OfInts(BroadcastOfArguments(c).dims(), c.output_dtype(0)));
      })
      .NotDifferentiable();
  ops.Add("BroadcastGradientArgs(s0: T, s1: T) -> (r0: T, r1: T) [T: index = int32]")
      .Shape([](ShapeContext& c) {
        BroadcastOfArguments(c);
        for (int i = 0; i < 2; ++i) c.SetShape(i, {kUnknownDim});
      })
      .Kernel(BroadcastGradientArgs)
      .NotDifferentiable();
  ops.Add(
         "ConcatOffset(concat_dim: int32, shape: N*shape_type) -> (offset: N*shape_type) "
         "[N: int >= 2, shape_type: index = int32]")
      .Shape(ConcatOffsetShape)
      .Kernel(ConcatOffset)
      .NotDifferentiable();
}

}  // namespace capstan
