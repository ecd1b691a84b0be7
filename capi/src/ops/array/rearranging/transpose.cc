// Permutations of axes.

#include <algorithm>

#include "core/dispatch.h"
#include "ops/array/array_support.h"

namespace capstan {
namespace {

Dims Inverse(const Dims& order) {
  const auto size = static_cast<int64_t>(order.size());
  Dims inverse(size, -1);
  for (int64_t i = 0; i < size; ++i) {
    Check(order[i] >= 0 && order[i] < size, "{} is out of range for a permutation of {} values",
          order[i], size);
    Check(inverse[order[i]] < 0, "{} appears twice in a permutation", order[i]);
    inverse[order[i]] = i;
  }
  return inverse;
}

Dims NonNegative(Dims order) {
  for (int64_t& axis : order) axis = NormalizeAxis(axis, static_cast<int>(order.size()));
  return order;
}

void TransposeShape(ShapeContext& c) {
  const Shape& shape = c.shape(0);
  const int64_t length = c.WithRank(1, 1)[0];
  Check(DimsAgree(length, shape.rank()), "perm is {}, but x is {}", c.input(1), c.input(0));
  Shape result = Shape::OfRank(MergeDims(length, shape.rank()));
  if (std::optional<Dims> order = c.KnownInts(1)) {
    MaskOfAxes(*order, result.rank());
    for (int64_t& axis : *order) axis = shape[axis];
    result = std::move(*order);
  }
  SetRearranged(c, c.input(0), result);
}

void TransposeKernel(KernelContext& c) {
  const Tensor& x = c.input(0);
  const Dims order = NonNegative(c.input(1).ToInts());
  c.SetOutput(0, Extract(x, Strided::Of(x).Permute(order), c.output_shape(0)));
}

Tensor TransposeGradient(const Backward& b) {
  const std::optional<Dims> order = KnownInts(b.input(1));
  return Transpose(b.grad(0),
                   order ? Ints(Inverse(NonNegative(*order)))
                         : Call<"InvertPermutation">({NonNegativeAxes(b.input(1), b.grad(0))}));
}

}  // namespace

CAPSTAN_OP_FAMILY(Transpose) {
  ops.Add("Transpose(x: T, perm: Tperm) -> (y: T) [T: type, Tperm: index = int32]")
      .Shape(TransposeShape)
      .Kernel(TransposeKernel)
      .Gradient(Saves::Shapes(), TransposeGradient);
  ops.Add("ConjugateTranspose(x: T, perm: Tperm) -> (y: T) [T: type, Tperm: index = int32]")
      .Shape(TransposeShape)
      .Kernel([](KernelContext& c) {
        TransposeKernel(c);
        if (!kComplex.Contains(c.output_dtype(0))) return;
        const Tensor out = c.output(0).IsUnique() ? c.output(0) : c.output(0).Clone();
        Dispatch<Complex64, Complex128>(out.dtype(), [&]<typename T>() {
          for (T& value : out.elements<T>()) value = std::conj(value);
        });
        c.SetOutput(0, out);
      })
      .Gradient(Saves::Shapes(), [](const Backward& b) { return Conj(TransposeGradient(b)); });
  ops.Add("InvertPermutation(x: T) -> (y: T) [T: index = int32]")
      .Shape([](ShapeContext& c) { c.SetShape(0, c.WithRank(0, 1)); })
      .Kernel([](KernelContext& c) {
        c.SetOutput(0, Tensor::OfInts(Inverse(c.input(0).ToInts()), c.output_dtype(0)));
      })
      .NotDifferentiable();
}

}  // namespace capstan
