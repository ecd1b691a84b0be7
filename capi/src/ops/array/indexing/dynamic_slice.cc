// Boxes whose start is moved until they fit, as XLA defines them, and positions as coordinates.

#include "ops/array/array_support.h"
#include "runtime/table/image_layout.h"

namespace capstan {
namespace {

void CheckBox(const ShapeContext& c, int starts, const Shape& box) {
  const Shape& whole = c.shape(0);
  ExpectShape(c, starts, {MergeDims(whole.rank(), box.rank())});
  bool fits = DimsAgree(whole.rank(), box.rank());
  for (int axis = 0; fits && axis < box.rank(); ++axis) {
    fits = whole[axis] < 0 || box[axis] <= whole[axis];
  }
  Check(fits, "a slice of shape {} does not fit in {}", box, c.input(0));
}

Strided BoxIn(const Tensor& whole, const Tensor& starts, const Shape& box) {
  const Dims wanted = starts.ToInts();
  Strided window = Strided::Of(whole);
  for (int axis = 0; axis < box.rank(); ++axis) {
    window.Narrow(axis, std::clamp<int64_t>(wanted[axis], 0, whole.dim(axis) - box[axis]),
                  box[axis]);
  }
  return window;
}

void WriteBox(KernelContext& c) {
  const Tensor& update = c.input(1);
  const Tensor& out = OutputCopyOf(c, 0);
  if (update.size() > 0) cpu::Copy(Strided::Of(update), BoxIn(out, c.input(2), update.shape()));
}

Gradients WriteBoxGradient(const Backward& b) {
  const Tensor& update = b.input_like(1);
  const Tensor& starts = b.input(2);
  const auto outside = [&] {
    return Call<"XlaDynamicUpdateSlice">({b.grad(0), ZerosFor(update), starts});
  };
  const auto inside = [&] {
    return Call<"XlaDynamicSlice">({b.grad(0), starts, ShapeOf(update, starts.dtype())});
  };
  return {b.For(0, outside), b.For(1, inside)};
}

void Unravel(KernelContext& c) {
  const Dims dims = c.input(1).ToInts();
  const Tensor positions = Converted(c.input(0), DType::kInt64);
  Check(std::ranges::all_of(dims, [](int64_t dim) { return dim > 0; }),
        "dims must be positive, got {}", dims);
  const int64_t total = Shape(dims).NumElements();
  const Tensor coordinates = Tensor::Allocate(DType::kInt64, c.output_shape(0));
  for (int64_t i = 0; i < positions.size(); ++i) {
    int64_t rest = positions.data<int64_t>()[i];
    Check(rest >= 0 && rest < total, "index {} is outside dims {}", rest, dims);
    for (int64_t axis = std::ssize(dims) - 1; axis >= 0; rest /= dims[axis--]) {
      coordinates.data<int64_t>()[axis * positions.size() + i] = rest % dims[axis];
    }
  }
  c.SetOutput(0, Converted(coordinates, c.output_dtype(0)));
}

}  // namespace

CAPSTAN_OP_FAMILY(DynamicSlice) {
  ops.Add(
         "XlaDynamicSlice(input: T, start_indices: Tindices, size_indices: Tindices)"
         " -> (output: T) [T: type, Tindices: index]")
      .Shape([](ShapeContext& c) {
        const Shape box = c.ShapeFrom(2);
        CheckBox(c, 1, box);
        SetRearranged(c, c.input(0), box.has_rank() ? box : Shape::OfRank(c.shape(0).rank()));
      })
      .Kernel([](KernelContext& c) {
        const Shape& box = c.output_shape(0);
        c.SetOutput(0, Extract(c.input(0), BoxIn(c.input(0), c.input(1), box), box));
      })
      .Gradient(Saves::Shapes(), [](const Backward& b) {
        return Call<"XlaDynamicUpdateSlice">({ZerosFor(b.input_like(0)), b.grad(0), b.input(1)});
      });
  ops.Add(
         "XlaDynamicUpdateSlice(input: T, update: T, indices: Tindices) -> (output: T)"
         " [T: type, Tindices: index]")
      .Shape([](ShapeContext& c) {
        CheckBox(c, 2, c.shape(1));
        SameAsInput(c);
      })
      .Kernel(WriteBox)
      .Gradient(Saves::Shapes(), WriteBoxGradient);

  ops.Add("UnravelIndex(indices: Tidx, dims: Tidx) -> (output: Tidx) [Tidx: index = int32]")
      .Shape(
          [](ShapeContext& c) { c.SetShape(0, c.WithRank(1, 1).Concat(c.WithRankAtMost(0, 1))); })
      .Kernel(Unravel)
      .NotDifferentiable();
}

}  // namespace capstan
