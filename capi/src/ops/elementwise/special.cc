// Special functions.

#include <cmath>
#include <numbers>

#include "ops/elementwise/elementwise_op.h"

namespace capstan {
namespace {

constexpr double kErfSlope = 2 * std::numbers::inv_sqrtpi;

Tensor Exp(const Tensor& x) { return Call<"Exp">({x}); }
Tensor Lgamma(const Tensor& x) { return Call<"Lgamma">({x}); }

// y / x, and its limit at 0.
Tensor OverX(const Tensor& y, const Tensor& x, double limit) {
  const Tensor at_zero = Call<"Equal">({x, ScalarLike(0, x)});
  return Select(at_zero, ScalarLike(limit, x), Call<"DivNoNan">({y, x}));
}

// Adds a real function, given its derivative in terms of its argument x and its value y.
void AddRealFunction(OpTable& ops, const std::string& name,
                     Tensor (*derivative)(const Tensor& x, const Tensor& y)) {
  AddElementwise(ops, name + "(x: T) -> (y: T) [T: floating]")
      .Gradient(Saves::Input(0) | Saves::Output(0), [derivative](const Backward& b) {
        return b.grad(0) * derivative(b.input(0), b.output(0));
      });
}

void AddBesselFunctions(OpTable& ops) {
  using T = const Tensor&;
  AddRealFunction(ops, "BesselI0", [](T x, T) { return Call<"BesselI1">({x}); });
  AddRealFunction(ops, "BesselJ0", [](T x, T) { return -Call<"BesselJ1">({x}); });
  AddRealFunction(ops, "BesselK0", [](T x, T) { return -Call<"BesselK1">({x}); });
  AddRealFunction(ops, "BesselY0", [](T x, T) { return -Call<"BesselY1">({x}); });
  AddRealFunction(ops, "BesselI1",
                  [](T x, T y) { return Call<"BesselI0">({x}) - OverX(y, x, 0.5); });
  AddRealFunction(ops, "BesselJ1",
                  [](T x, T y) { return Call<"BesselJ0">({x}) - OverX(y, x, 0.5); });
  AddRealFunction(ops, "BesselK1", [](T x, T y) { return -Call<"BesselK0">({x}) - y / x; });
  AddRealFunction(ops, "BesselY1", [](T x, T y) { return Call<"BesselY0">({x}) - y / x; });
  AddRealFunction(ops, "BesselI0e",
                  [](T x, T y) { return Call<"BesselI1e">({x}) - Call<"Sign">({x}) * y; });
  AddRealFunction(ops, "BesselI1e", [](T x, T y) {
    return Call<"BesselI0e">({x}) - Call<"Sign">({x}) * y - OverX(y, x, 0.5);
  });
  AddRealFunction(ops, "BesselK0e", [](T x, T y) { return y - Call<"BesselK1e">({x}); });
  AddRealFunction(ops, "BesselK1e", [](T x, T y) { return y - y / x - Call<"BesselK0e">({x}); });
}

void AddIntegrals(OpTable& ops) {
  using T = const Tensor&;
  constexpr double kHalfPi = std::numbers::pi / 2;
  AddRealFunction(ops, "Dawsn", [](T x, T y) { return 1 - x * y * 2; });
  AddRealFunction(ops, "Expint", [](T x, T) { return Exp(x) / x; });
  AddRealFunction(ops, "FresnelCos", [](T x, T) { return Call<"Cos">({Square(x) * kHalfPi}); });
  AddRealFunction(ops, "FresnelSin", [](T x, T) { return Call<"Sin">({Square(x) * kHalfPi}); });
  AddRealFunction(ops, "Spence", [](T x, T) { return OverX(Call<"Log">({x}), 1 - x, -1); });
}

// The derivative of Igamma by x.
Tensor GammaDensity(const Tensor& a, const Tensor& x) {
  // Xlogy keeps the density finite at a = 1, x = 0, but has no gradient for a there: use it only
  // where x is zero.
  const Tensor at_zero = Call<"Equal">({x, ScalarLike(0, x)});
  const Tensor log_x = Call<"Log">({Select(at_zero, ScalarLike(1, x), x)});
  const Tensor log_power = Select(at_zero, Call<"Xlogy">({a - 1, x}), (a - 1) * log_x);
  return Exp(log_power - x - Lgamma(a));
}

template <bool kUpper>
Gradients IgammaGradient(const Backward& b) {
  const Tensor& a = b.input(0);
  const Tensor& x = b.input(1);
  const Tensor grad = kUpper ? -b.grad(0) : b.grad(0);
  return {Unbroadcast(b, 0, [&] { return grad * Call<"IgammaGradA">({a, x}); }),
          Unbroadcast(b, 1, [&] { return grad * GammaDensity(a, x); })};
}

Gradients IgammaGradAGradient(const Backward& b) {
  if (b.needs(0)) {
    Fail(Code::kUnimplemented,
         "IgammaGradA has no gradient for a: Igamma and Igammac are differentiable in a only once");
  }
  const Tensor& a = b.input(0);
  const Tensor& x = b.input(1);
  const Tensor slope = GammaDensity(a, x) * (Call<"Log">({x}) - Call<"Digamma">({a}));
  return {Gradient(), SumLike(b.grad(0) * slope, x)};
}

// As in TensorFlow, the next two rules treat the parameters of the function as constants.

Gradients BetaincGradient(const Backward& b) {
  const Tensor& p = b.input(0);
  const Tensor& q = b.input(1);
  const Tensor& x = b.input(2);
  const auto density = [&] {
    const Tensor log_beta = Lgamma(p) + Lgamma(q) - Lgamma(p + q);
    return Exp(Call<"Xlogy">({p - 1, x}) + Call<"Xlog1py">({q - 1, -x}) - log_beta);
  };
  return {Gradient(), Gradient(), Unbroadcast(b, 2, [&] { return b.grad(0) * density(); })};
}

Gradients ZetaGradient(const Backward& b) {
  const Tensor& x = b.input(0);
  const auto slope = [&] { return -x * Call<"Zeta">({x + 1, b.input(1)}); };
  return {Gradient(), Unbroadcast(b, 1, [&] { return b.grad(0) * slope(); })};
}

Gradients PolygammaGradient(const Backward& b) {
  if (b.needs(0)) Fail(Code::kUnimplemented, "there is none for a, which must be a whole number");
  const auto slope = [&] { return Call<"Polygamma">({b.input(0) + 1, b.input(1)}); };
  return {Gradient(), Unbroadcast(b, 1, [&] { return b.grad(0) * slope(); })};
}

}  // namespace

CAPSTAN_OP_FAMILY(Special) {
  AddWithDerivativeOfX(ops, "Erf(x: T) -> (y: T) [T: floating]",
                       [](const Tensor& x) { return Exp(-Square(x)) * kErfSlope; });
  AddWithDerivativeOfX(ops, "Erfc(x: T) -> (y: T) [T: floating]",
                       [](const Tensor& x) { return Exp(-Square(x)) * -kErfSlope; });
  AddElementwise(ops, "Erfinv(x: T) -> (y: T) [T: floating]")
      .Gradient(Saves::Output(0),
                [](const Backward& b) { return b.grad(0) * Exp(Square(b.output(0))) / kErfSlope; });
  AddElementwise(ops, "Ndtri(x: T) -> (y: T) [T: floating]")
      .Gradient(Saves::Output(0), [](const Backward& b) {
        return b.grad(0) * Exp(Square(b.output(0)) * 0.5) * std::sqrt(2 * std::numbers::pi);
      });
  AddWithDerivativeOfX(ops, "Lgamma(x: T) -> (y: T) [T: floating]",
                       [](const Tensor& x) { return Call<"Digamma">({x}); });
  AddWithDerivativeOfX(ops, "Digamma(x: T) -> (y: T) [T: floating]",
                       [](const Tensor& x) { return Call<"Polygamma">({ScalarLike(1, x), x}); });
  AddBesselFunctions(ops);
  AddIntegrals(ops);
  AddElementwise(ops, "NextAfter(x1: T, x2: T) -> (output: T) [T: float32|float64 = float32]")
      .Gradient(Saves::Shapes(), [](const Backward& b) -> Gradients {
        return {Unbroadcast(b, 0, [&] { return b.grad(0); }), Flat(b, 1)};
      });
  AddElementwise(ops, "RandomGammaGrad(alpha: T, sample: T) -> (output: T) [T: floating]")
      .LacksGradient();
  AddElementwise(ops, "Igamma(a: T, x: T) -> (z: T) [T: floating]")
      .Gradient(Saves::AllInputs(), IgammaGradient<false>);
  AddElementwise(ops, "Igammac(a: T, x: T) -> (z: T) [T: floating]")
      .Gradient(Saves::AllInputs(), IgammaGradient<true>);
  AddElementwise(ops, "IgammaGradA(a: T, x: T) -> (z: T) [T: floating]")
      .Gradient(Saves::AllInputs(), IgammaGradAGradient);
  AddElementwise(ops, "Betainc(a: T, b: T, x: T) -> (z: T) [T: floating]")
      .Shape(SameShapesOrScalars)
      .Gradient(Saves::AllInputs(), BetaincGradient)
      .ConstantInputs(2);
  AddElementwise(ops, "Zeta(x: T, q: T) -> (z: T) [T: floating]")
      .Gradient(Saves::AllInputs(), ZetaGradient)
      .ConstantInputs(1);
  AddElementwise(ops, "Polygamma(a: T, x: T) -> (z: T) [T: floating]")
      .Gradient(Saves::AllInputs(), PolygammaGradient);
}

}  // namespace capstan
