// Quotients, remainders and rounding.

#include "ops/elementwise/elementwise_op.h"

namespace capstan {
namespace {

template <OpName kDivide>
Gradients QuotientGradient(const Backward& b) {
  Tensor dx = Call<kDivide>({b.grad(0), Conj(b.input(1))});
  return {Unbroadcast(b, 0, [&] { return dx; }),
          b.For(1, [&] { return -SumLike(dx * Conj(b.output(0)), b.input_like(1)); })};
}

// As in TensorFlow, both gradients are zero where x is.
Gradients XdivyGradient(const Backward& b) {
  const Tensor& x = b.input(0);
  const auto over_y = [&](const Tensor& numerator) {
    return b.grad(0) * Conj(Call<"Xdivy">({numerator, b.input(1)}));
  };
  return {
      Unbroadcast(b, 0,
                  [&] { return over_y(Cast(Call<"NotEqual">({x, ScalarLike(0, x)}), x.dtype())); }),
      Unbroadcast(b, 1, [&] { return over_y(-b.output(0)); })};
}

// The remainder is x - y * quotient, and the quotient is constant between jumps.
template <OpName kQuotient>
Gradients RemainderGradient(const Backward& b) {
  return {Unbroadcast(b, 0, [&] { return b.grad(0); }), Unbroadcast(b, 1, [&] {
            return b.grad(0) * -Call<kQuotient>({b.input(0), b.input(1)});
          })};
}

}  // namespace

CAPSTAN_OP_FAMILY(Division) {
  constexpr Saves kQuotient = Saves::Input(1) | Saves::Output(0);
  AddElementwise(ops, "RealDiv(x: T, y: T) -> (z: T) [T: inexact]")
      .Gradient(kQuotient, QuotientGradient<"RealDiv">);
  AddElementwise(ops, "Div(x: T, y: T) -> (z: T) [T: numeric]")
      .Gradient(kQuotient, QuotientGradient<"RealDiv">);
  AddElementwise(ops, "DivNoNan(x: T, y: T) -> (z: T) [T: inexact]")
      .Gradient(kQuotient, QuotientGradient<"DivNoNan">);
  AddElementwise(ops, "Xdivy(x: T, y: T) -> (z: T) [T: inexact]")
      .Gradient(Saves::Input(0) | kQuotient, XdivyGradient);
  for (const char* name : {"Reciprocal", "Inv"}) {
    AddWithGradOp(ops, name, "inexact", [](const Tensor& y) { return y * -2; });
  }

  AddElementwise(ops, "FloorDiv(x: T, y: T) -> (z: T) [T: real]").NotDifferentiable();
  AddElementwise(ops, "TruncateDiv(x: T, y: T) -> (z: T) [T: real]").NotDifferentiable();
  AddElementwise(ops, "FloorMod(x: T, y: T) -> (z: T) [T: real]")
      .Gradient(Saves::AllInputs(), RemainderGradient<"FloorDiv">);
  AddElementwise(ops, "TruncateMod(x: T, y: T) -> (z: T) [T: real]")
      .Gradient(Saves::AllInputs(), RemainderGradient<"TruncateDiv">);
  AddElementwise(ops, "Mod(x: T, y: T) -> (z: T) [T: real]")
      .Gradient(Saves::AllInputs(), RemainderGradient<"TruncateDiv">);

  AddElementwise(ops, "Floor(x: T) -> (y: T) [T: floating]").NotDifferentiable();
  AddElementwise(ops, "Ceil(x: T) -> (y: T) [T: floating]").NotDifferentiable();
  AddElementwise(ops, "Rint(x: T) -> (y: T) [T: floating]").NotDifferentiable();
  AddElementwise(ops, "Round(x: T) -> (y: T) [T: real]").NotDifferentiable();
}

}  // namespace capstan
