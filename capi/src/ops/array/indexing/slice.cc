// Ops that read or write a box of a tensor.

#include "ops/array/array_support.h"
#include "ops/array/indexing/strided_slice.h"

namespace capstan {
namespace {

void SliceShape(ShapeContext& c) {
  const Shape& whole = c.shape(0);
  int64_t rank = whole.rank();
  for (int i = 1; i <= 2; ++i) {
    const int64_t length = c.WithRank(i, 1)[0];
    Check(DimsAgree(rank, length), "begin is {} and size is {}, but input is {}", c.input(1),
          c.input(2), c.input(0));
    rank = MergeDims(rank, length);
  }
  const Shape unknown = Shape::OfRank(rank);
  const std::optional<Dims> sizes = c.PartialInts(2);
  if (!sizes) return SetRearranged(c, c.input(0), unknown);

  const Shape begins = c.ShapeFrom(1);
  Dims dims = *sizes;
  for (int axis = 0; axis < rank; ++axis) {
    int64_t& size = dims[axis];
    if (size == kUnknownValue && !c.input(2).has_data()) {
      size = kUnknownDim;
      continue;
    }
    const int64_t begin = std::max<int64_t>(begins[axis], 0);
    Check(size >= -1 && (whole[axis] < 0 || std::max<int64_t>(size, 0) <= whole[axis] - begin),
          "begin {} and size {} do not fit in {}", begins, *sizes, c.input(0));
    if (size == -1 && begins[axis] >= 0 && whole[axis] >= 0) size = whole[axis] - begin;
  }
  SetRearranged(c, c.input(0), dims);
}

void Slice(KernelContext& c) {
  const Shape& shape = c.output_shape(0);
  const Dims begins = c.input(1).ToInts();
  Strided window = Strided::Of(c.input(0));
  for (int axis = 0; axis < shape.rank(); ++axis) window.Narrow(axis, begins[axis], shape[axis]);
  c.SetOutput(0, Extract(c.input(0), window, shape));
}

Gradients SliceGradient(const Backward& b) {
  const Tensor& before = b.input(1);
  const Tensor after =
      ShapeOf(b.input_like(0), before.dtype()) - ShapeOf(b.output_like(0), before.dtype()) - before;
  const Tensor paddings = Call<"Pack">({before, after}, {{"axis", 1}});
  return ReshapeLike(Call<"Pad">({b.grad(0), paddings}), b.input_like(0));
}

// The part of `x` that the call's own bounds, its inputs 1 to 3, select.
Tensor SliceAsCalled(const Backward& b, const Tensor& x) {
  return Call<"StridedSlice">({x, b.input(1), b.input(2), b.input(3)}, AttrsOf(b.op()));
}

Gradients StridedSliceGradient(const Backward& b) {
  const DType index = b.input(1).dtype() == DType::kInt64 ? DType::kInt64 : DType::kInt32;
  return Call<"StridedSliceGrad">({ShapeOf(b.input_like(0), index), Cast(b.input(1), index),
                                   Cast(b.input(2), index), Cast(b.input(3), index), b.grad(0)},
                                  AttrsOf(b.op()));
}

void StridedSliceGradShape(ShapeContext& c) {
  c.SetShape(0, c.ShapeFrom(0));
  const StridedSlice slice(c, c.output_shape(0), 1);
  Check(slice.shape().IsCompatibleWith(c.shape(4)), "dy is {}, but the slice of {} has shape {}",
        c.input(4), c.output_shape(0), slice.shape());
}

void StridedSliceGrad(KernelContext& c) {
  const Tensor& dy = c.input(4);
  const Shape& shape = c.output_shape(0);
  const bool covered = dy.size() == shape.NumElements();
  c.SetOutput(0, covered ? Tensor::Allocate(dy.dtype(), shape) : cpu::ZerosOf(dy.dtype(), shape));
  StridedSlice(c, shape, 1).Assign(dy, c.output(0));
}

Gradients SliceUpdateGradient(const Backward& b) {
  const Tensor& grad = b.grad(0);
  const auto outside = [&] {
    return Call<"TensorStridedSliceUpdate">(
        {grad, b.input(1), b.input(2), b.input(3), ZerosFor(b.input_like(4))}, AttrsOf(b.op()));
  };
  const auto inside = [&] {
    const Tensor& value = b.input_like(4);
    Tensor slice = SliceAsCalled(b, grad);
    if (value.rank() < 0 || value.rank() > slice.rank()) {
      // The value may have leading dimensions of 1 that the slice lacks.
      slice = Reshape(slice, Call<"BroadcastArgs">({ShapeOf(slice), ShapeOf(value)}));
    }
    return SumLike(slice, value);
  };
  return {b.For(0, outside), {}, {}, {}, b.For(4, inside)};
}

}  // namespace

CAPSTAN_OP_FAMILY(Slice) {
  ops.Add("Slice(input: T, begin: Index, size: Index) -> (output: T) [T: type, Index: index]")
      .Shape(SliceShape)
      .Kernel(Slice)
      .Gradient(Saves::Shapes(), SliceGradient);
  ops.Add(
         "StridedSlice(input: T, begin: Index, end: Index, strides: Index) -> (output: T) "
         "[T: type, Index: int16|index, " CAPSTAN_SLICE_MASKS "]")
      .Shape([](ShapeContext& c) {
        SetRearranged(c, c.input(0), StridedSlice(c, c.shape(0), 1).shape());
      })
      .Kernel([](KernelContext& c) {
        const StridedSlice slice(c, c.shape(0), 1);
        c.SetOutput(0, Extract(c.input(0), slice.In(c.input(0)), slice.shape()));
      })
      .Gradient(Saves::Shapes(), StridedSliceGradient);
  ops.Add(
         "StridedSliceGrad(shape: Index, begin: Index, end: Index, strides: Index, dy: T) -> "
         "(output: T) [T: type, Index: index, " CAPSTAN_SLICE_MASKS "]")
      .Shape(StridedSliceGradShape)
      .Kernel(StridedSliceGrad)
      .Gradient(Saves::Shapes(), [](const Backward& b) {
        return Gradients{{}, {}, {}, {}, SliceAsCalled(b, b.grad(0))};
      });
  ops.Add(
         "TensorStridedSliceUpdate(input: T, begin: Index, end: Index, strides: Index, value: T) "
         "-> (output: T) [T: type, Index: index, " CAPSTAN_SLICE_MASKS "]")
      .Shape([](ShapeContext& c) {
        StridedSlice(c, c.shape(0), 1).CheckAssignable(c.input(4));
        c.SetShape(0, c.shape(0));
      })
      .Kernel([](KernelContext& c) {
        StridedSlice(c, c.shape(0), 1).Assign(c.input(4), OutputCopyOf(c, 0));
      })
      .Gradient(Saves::Shapes(), SliceUpdateGradient);
}

}  // namespace capstan
