#include "cpu/signal/fourier.h"

#include "core/dispatch.h"
#include "ops/op_family.h"

namespace capstan {
namespace {

void TransformLastAxes(KernelContext& c, int axes, bool inverse) {
  const Tensor& input = c.input(0);
  const Tensor wide =
      input.dtype() == DType::kComplex128 ? input.Clone() : Converted(input, DType::kComplex128);
  int64_t inner = 1;
  for (int axis = -1; axis >= -axes && input.size() > 0; --axis) {
    const int64_t length = input.dim(axis);
    cpu::Fourier(wide.data<Complex128>(), input.size() / (length * inner), length, inner, inverse);
    inner *= length;
  }
  c.SetOutput(0, Converted(wide, input.dtype()));
}

std::string NameOf(int axes, bool inverse) {
  return fmt::format("{}FFT{}", inverse ? "I" : "", axes == 1 ? "" : fmt::format("{}D", axes));
}

// The conjugate transpose of a transform is its inverse, but for the scale.
Tensor TransformBack(const Tensor& grad, int axes, bool inverse) {
  Tensor points = DimOf(grad, -1, DType::kInt64);
  for (int axis = 2; axis <= axes; ++axis) points = points * DimOf(grad, -axis, DType::kInt64);
  points = Cast(Cast(points, RealPartOf(grad.dtype())), grad.dtype());
  const Tensor back = CallFirst(GetOp(NameOf(axes, !inverse)), Tensors{grad}, {});
  return inverse ? back / points : back * points;
}

}  // namespace

CAPSTAN_OP_FAMILY(Fourier) {
  for (const int axes : {1, 2, 3}) {
    for (const bool inverse : {false, true}) {
      ops.Add(NameOf(axes, inverse) +
              "(input: Tcomplex) -> (output: Tcomplex) [Tcomplex: complex = complex64]")
          .Shape([=](ShapeContext& c) { c.SetShape(0, c.WithRankAtLeast(0, axes)); })
          .Kernel([=](KernelContext& c) { TransformLastAxes(c, axes, inverse); })
          .Gradient(Saves::Shapes(),
                    [=](const Backward& b) { return TransformBack(b.grad(0), axes, inverse); });
    }
  }
}

}  // namespace capstan
