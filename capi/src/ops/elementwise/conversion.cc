// Casts, and the ways between real and complex numbers.

#include <bit>
#include <cmath>

#include "ops/elementwise/elementwise_op.h"

namespace capstan {
namespace {

int FractionBits(DType dtype) {
  switch (RealPartOf(dtype)) {
    case DType::kBFloat16:
      return 7;
    case DType::kFloat16:
      return 10;
    case DType::kFloat32:
      return 23;
    default:
      return 52;
  }
}

// `x` in 64-bit parts, rounded toward zero to so many bits of fraction.
Tensor Truncated(const Tensor& x, int fraction_bits) {
  const DType wide = kComplex.Contains(x.dtype()) ? DType::kComplex128 : DType::kFloat64;
  Tensor result = x.dtype() == wide ? x.Clone() : Converted(x, wide);
  const uint64_t kept = UINT64_MAX << (FractionBits(wide) - fraction_bits);
  for (double& part : std::span(result.data<double>(), result.bytes() / sizeof(double))) {
    if (!std::isnan(part)) part = std::bit_cast<double>(std::bit_cast<uint64_t>(part) & kept);
  }
  return result;
}

// As in TensorFlow, a graph may hold any cast, and an impossible one fails only if it runs.
void CastKernel(KernelContext& c) {
  const Tensor& x = c.input(0);
  const DType to = c.output_dtype(0);
  if (x.dtype() == to) {
    c.SetOutput(0, x.Alias());
  } else if (!kPlain.Contains(x.dtype()) || !kPlain.Contains(to)) {
    Fail(Code::kUnimplemented, "cannot cast {} to {}", x, to);
  } else if (c.attr<bool>("Truncate") && kInexact.Contains(x.dtype()) && kInexact.Contains(to) &&
             FractionBits(to) < FractionBits(x.dtype())) {
    c.SetOutput(0, Converted(Truncated(x, FractionBits(to)), to));
  } else {
    c.SetOutput(0, Converted(x, to));
  }
}

// Tout must be the real or complex counterpart of T.
void CounterpartShape(ShapeContext& c) {
  const DType from = c.input(0).dtype();
  const DType to = c.output_dtype(0);
  Check(RealPartOf(from) == RealPartOf(to), "Tout is {}, but must have the precision of {}", to,
        c.input(0));
  BroadcastInputs(c);
}

template <OpName kName>
Tensor PartOf(const Tensor& z) {
  return Call<kName>({z}, {{"Tout", RealPartOf(z.dtype())}});
}

// The gradient of a real output as a complex number, on the real or the imaginary axis.
Tensor RealGrad(const Backward& b) { return Cast(b.grad(0), b.input_like(0).dtype()); }
Tensor ImaginaryGrad(const Backward& b) {
  return Call<"Complex">({ScalarLike(0, b.grad(0)), b.grad(0)},
                         {{"Tout", b.input_like(0).dtype()}});
}

Gradients ComplexGradient(const Backward& b) {
  return {Unbroadcast(b, 0, [&] { return PartOf<"Real">(b.grad(0)); }),
          Unbroadcast(b, 1, [&] { return PartOf<"Imag">(b.grad(0)); })};
}

OpBuilder AddRealValued(OpTable& ops, std::string_view head) {
  return AddElementwise(
             ops, fmt::format("{} [T: complex = complex64, Tout: float32|float64 = float32]", head))
      .Shape(CounterpartShape);
}

}  // namespace

CAPSTAN_OP_FAMILY(Conversion) {
  ops.Add("Cast(x: SrcT) -> (y: DstT) [SrcT: type, DstT: type, Truncate: bool = false]")
      .Shape(SameAsInput)
      .Kernel(CastKernel)
      .Gradient(Saves::Shapes(), [](const Backward& b) {
        return Cast(b.grad(0), GradientTypeOf(b.input_like(0)).dtype);
      });

  AddElementwise(ops,
                 "Complex(real: T, imag: T) -> (out: Tout) "
                 "[T: float32|float64 = float32, Tout: complex = complex64]")
      .Shape(CounterpartShape)
      .Gradient(Saves::Shapes(), ComplexGradient);
  AddElementwise(ops, "Conj(input: T) -> (output: T) [T: complex = complex64]")
      .Gradient(Saves::Shapes(), [](const Backward& b) { return Conj(b.grad(0)); });
  AddRealValued(ops, "Real(input: T) -> (output: Tout)").Gradient(Saves::Shapes(), RealGrad);
  AddRealValued(ops, "Imag(input: T) -> (output: Tout)").Gradient(Saves::Shapes(), ImaginaryGrad);
  AddRealValued(ops, "ComplexAbs(x: T) -> (y: Tout)")
      .Gradient(Saves::Input(0) | Saves::Output(0), [](const Backward& b) {
        return Call<"DivNoNan">({RealGrad(b) * b.input(0), Cast(b.output(0), b.input(0).dtype())});
      });
  AddRealValued(ops, "Angle(input: T) -> (output: Tout)")
      .Gradient(Saves::Input(0),
                [](const Backward& b) { return ImaginaryGrad(b) / Conj(b.input(0)); });
}

}  // namespace capstan
