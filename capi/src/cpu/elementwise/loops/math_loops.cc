// Vector loops of exponentials, logarithms and activations.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/elementwise/loops/math_loops.cc"
#include "cpu/simd/simd.h"

// Highway is set up for this pass only now.
#include "cpu/elementwise/loops/vector_map.h"
#include "cpu/simd/simd_math.h"
#include "cpu/simd/simd_swish.h"

HWY_BEFORE_NAMESPACE();
namespace capstan::cpu::HWY_NAMESPACE {
namespace {

using math::Splat;

constexpr double kSeluScale = 1.0507009873554805;
constexpr double kSeluScaleTimesAlpha = 1.7580993408473769;

// For floats: a minimax fit up to 4, where the function rounds to 1.
template <typename V>
HWY_INLINE V ErrorFunction(V x) {
  const V z = hn::Mul(x, x);
  const V p = math::Polynomial(z, 1.98987899e-06, 0.00028382416, 0.00385641937, 0.0530194854,
                               0.192935367, 1.12837917);
  const V q =
      math::Polynomial(z, 3.74130403e-05, 0.00117875965, 0.0151539382, 0.115096279, 0.504317337, 1);
  return hn::IfThenElse(hn::Gt(z, Splat<V>(16)), hn::CopySign(Splat<V>(1), x),
                        math::Within(Quotient(hn::Mul(x, p), q), 1));
}

// For floats: exp(-x^2) times a least-squares fit in t = 2 / (2 + |x|). It needs a fused
// multiply-add, to recover what squaring rounds away.
template <typename V>
HWY_INLINE V ComplementaryErrorFunction(V x) {
  const V two = Splat<V>(2);
  const V a = math::AtMost(hn::Abs(x), Splat<V>(10.2));
  const V t = Quotient(two, hn::Add(a, two));
  const V fit = hn::Mul(t, math::Polynomial(hn::Sub(t, Splat<V>(0.5)), 0.0129303013, -0.0682006833,
                                            0.0462008823, 0.0975036201, -0.102932106, -0.172033659,
                                            0.145742157, 0.558943333, 0.687160946, 0.510791356));
  const V square = hn::Mul(a, a);
  const V tail =
      hn::Mul(math::Exp(hn::Neg(square)), hn::MulAdd(fit, hn::NegMulAdd(a, a, square), fit));
  return hn::IfThenElse(IsBelowZero(x), hn::Sub(two, tail), tail);
}

template <typename V>
HWY_INLINE V Expm1OfNegative(V x) {
  return math::BoundedExpm1(math::AtLeast(math::AtMost(x, Splat<V>(0)), Splat<V>(-40)));
}

void AddFunctions(LoopTable& t) {
  SetMath<1>(t["Exp"], [](auto x) HWY_ATTR { return math::Exp(x); });
  SetMath<1>(t["Expm1"], [](auto x) HWY_ATTR { return math::Expm1(x); });
  SetMath<1>(t["Log"], [](auto x) HWY_ATTR { return math::Log(x); });
  SetMath<1>(t["Log1p"], [](auto x) HWY_ATTR { return math::Log1p(x); });
  SetMath<2>(t["Xlogy"], [](auto x, auto y) HWY_ATTR {
    return hn::IfThenZeroElse(IsZero(x), hn::Mul(x, math::Log(y)));
  });
  SetMath<2>(t["Xlog1py"], [](auto x, auto y) HWY_ATTR {
    return hn::IfThenZeroElse(IsZero(x), hn::Mul(x, math::Log1p(y)));
  });
  SetVector<1, float>(
      t["Erf"], [](auto x) HWY_ATTR { return ErrorFunction(x); }, LoopCost::kVectorMath);
#if HWY_NATIVE_FMA
  SetVector<1, float>(
      t["Erfc"], [](auto x) HWY_ATTR { return ComplementaryErrorFunction(x); },
      LoopCost::kVectorMath);
#endif
}

void AddActivations(LoopTable& t) {
  SetMath<1>(t["Tanh"], [](auto x) HWY_ATTR { return math::Tanh(x); });
  SetMath<1>(t["Sigmoid"], [](auto x) HWY_ATTR { return math::Sigmoid(x); });
  SetMath<1>(t["Softplus"], []<typename V>(V x) HWY_ATTR {
    return hn::Add(math::AtLeast(x, Splat<V>(0)), math::Log1p(math::Exp(hn::Neg(hn::Abs(x)))));
  });
  SetMath<2>(t["SoftplusGrad"],
             [](auto dy, auto x) HWY_ATTR { return hn::Mul(dy, math::Sigmoid(x)); });
  SetMath<1>(t["Elu"],
             [](auto x) HWY_ATTR { return hn::IfThenElse(IsBelowZero(x), Expm1OfNegative(x), x); });
  SetFloating<2>(t["EluGrad"], []<typename V>(V dy, V y) HWY_ATTR {
    return hn::IfThenElse(IsBelowZero(y), hn::Mul(dy, hn::Add(y, Splat<V>(1))), dy);
  });
  SetMath<1>(t["Selu"], []<typename V>(V x) HWY_ATTR {
    const V negative = hn::Mul(Expm1OfNegative(x), Splat<V>(kSeluScaleTimesAlpha));
    return hn::IfThenElse(IsBelowZero(x), negative, hn::Mul(x, Splat<V>(kSeluScale)));
  });
  SetFloating<2>(t["SeluGrad"], []<typename V>(V dy, V y) HWY_ATTR {
    const V negative = hn::Add(y, Splat<V>(kSeluScaleTimesAlpha));
    return hn::Mul(dy, hn::IfThenElse(IsBelowZero(y), negative, Splat<V>(kSeluScale)));
  });
}

// GELU is x / 2 times (1 + g), where g is this or its approximation below.
template <typename V>
HWY_INLINE V GeluGate(V x) {
  return ErrorFunction(hn::Mul(x, Splat<V>(1 / std::numbers::sqrt2)));
}

constexpr double kGeluSlope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
constexpr double kGeluCubic = kGeluSlope * 0.044715;

template <typename V>
HWY_INLINE V TanhGeluGate(V x) {
  return math::Tanh(hn::Mul(x, math::Polynomial(hn::Mul(x, x), kGeluCubic, kGeluSlope)));
}

template <typename V>
HWY_INLINE V Gated(V x, V gate) {
  return hn::Mul(hn::Mul(x, Splat<V>(0.5)), hn::Add(gate, Splat<V>(1)));
}

template <typename V>
HWY_INLINE V GatedGradient(V dy, V x, V gate, V gate_slope) {
  return hn::Mul(hn::Mul(dy, Splat<V>(0.5)), hn::MulAdd(x, gate_slope, hn::Add(gate, Splat<V>(1))));
}

void AddGelus(LoopTable& t) {
  constexpr LoopCost kCost = LoopCost::kVectorMath;
  SetVector<1, float>(t["_Gelu"], [](auto x) HWY_ATTR { return Gated(x, GeluGate(x)); }, kCost);
  SetVector<1, float>(
      t["_TanhGelu"], [](auto x) HWY_ATTR { return Gated(x, TanhGeluGate(x)); }, kCost);
  SetVector<2, float>(
      t["_GeluGrad"],
      []<typename V>(V dy, V x) HWY_ATTR {
        const V bell = math::ExpOfNonPositive(hn::Mul(hn::Mul(x, Splat<V>(-0.5)), x));
        return GatedGradient(dy, x, GeluGate(x), hn::Mul(bell, Splat<V>(kGeluSlope)));
      },
      kCost);
  SetVector<2, float>(
      t["_TanhGeluGrad"],
      []<typename V>(V dy, V x) HWY_ATTR {
        const V gate = TanhGeluGate(x);
        const V inner_slope = math::Polynomial(hn::Mul(x, x), 3 * kGeluCubic, kGeluSlope);
        return GatedGradient(dy, x, gate,
                             hn::Mul(hn::NegMulAdd(gate, gate, Splat<V>(1)), inner_slope));
      },
      kCost);
}

void AddSwishes(LoopTable& t) {
  constexpr LoopCost kCost = LoopCost::kVectorMath;
  SetVector<1, float>(t["_Swish"], [](auto x) HWY_ATTR { return math::Swish(x); }, kCost);
  SetVector<2, float>(
      t["_SwishGrad"], [](auto dy, auto x) HWY_ATTR { return hn::Mul(dy, math::SwishSlope(x)); },
      kCost);
  SetVector<1, float>(t["_HardSwish"], [](auto x) HWY_ATTR { return math::HardSwish(x); });
  SetVector<2, float>(t["_HardSwishGrad"], [](auto dy, auto x) HWY_ATTR {
    return hn::Mul(dy, math::HardSwishSlope(x));
  });
}

}  // namespace

void AddMath(LoopTable& table) {
  AddFunctions(table);
  AddActivations(table);
  AddGelus(table);
  AddSwishes(table);
}

}  // namespace capstan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace capstan::cpu {

HWY_EXPORT(AddMath);

void AddMathLoops(LoopTable& table) { HWY_DYNAMIC_DISPATCH(AddMath)(table); }

}  // namespace capstan::cpu
#endif
