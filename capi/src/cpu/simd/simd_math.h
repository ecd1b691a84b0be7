// Transcendental functions of float and double vectors, good to a few units in the last place.
// Highway's own hold only on part of the number line; these take infinities, NaN and denormals.
// Include it after cpu/simd/simd.h, and call them by their qualified names: math::Exp(v).

#if defined(CAPSTAN_COMPUTE_SIMD_MATH_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef CAPSTAN_COMPUTE_SIMD_MATH_H_
#undef CAPSTAN_COMPUTE_SIMD_MATH_H_
#else
#define CAPSTAN_COMPUTE_SIMD_MATH_H_
#endif

#include <limits>
#include <numbers>

#include "cpu/simd/simd.h"

HWY_BEFORE_NAMESPACE();
namespace capstan::cpu::HWY_NAMESPACE::math {

template <typename V>
using Limits = std::numeric_limits<hn::TFromV<V>>;

template <typename V>
inline constexpr bool kIsSingle = sizeof(hn::TFromV<V>) == sizeof(float);
template <typename V>
inline constexpr int kFractionBits = Limits<V>::digits - 1;

// ln 2 in two parts, the first so short that its product with any exponent is exact.
template <typename V>
inline constexpr double kLn2High = kIsSingle<V> ? 0x1.62e4p-1 : 0x1.62e42feep-1;
template <typename V>
inline constexpr double kLn2Low = kIsSingle<V> ? 0x1.7f7d1cf79abcap-20 : 0x1.a39ef35793c76p-33;

// Adding it rounds a small number to an integer, which the sum's low bits then hold.
template <typename V>
inline constexpr double kRounder = kIsSingle<V> ? 0x1.8p23 : 0x1.8p52;

template <typename V>
HWY_INLINE V Splat(double value) {
  return hn::Set(hn::DFromV<V>(), static_cast<hn::TFromV<V>>(value));
}

// x86's minimum and maximum give their second operand if either is NaN.
inline constexpr bool kMinKeepsSecondNaN = HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3;

// Unlike hn::Min and hn::Max, these keep a NaN in `x` on every target.
template <typename V>
HWY_INLINE V AtMost(V x, V limit) {
  return kMinKeepsSecondNaN ? hn::Min(limit, x) : hn::IfThenElse(hn::Gt(x, limit), limit, x);
}
template <typename V>
HWY_INLINE V AtLeast(V x, V limit) {
  return kMinKeepsSecondNaN ? hn::Max(limit, x) : hn::IfThenElse(hn::Lt(x, limit), limit, x);
}
template <typename V>
HWY_INLINE V Within(V x, double reach) {
  return AtLeast(AtMost(x, Splat<V>(reach)), Splat<V>(-reach));
}

// The coefficients go from the highest degree down.
template <typename V, typename... Lower>
HWY_INLINE V Polynomial(V x, double highest, Lower... lower) {
  V sum = Splat<V>(highest);
  ((sum = hn::MulAdd(sum, x, Splat<V>(lower))), ...);
  return sum;
}

// 2^n for the integer nearest to n, which must give a normal number.
template <typename V>
HWY_INLINE V PowerOfTwo(V n) {
  const hn::DFromV<V> d;
  const hn::RebindToUnsigned<decltype(d)> bits;
  const V biased = hn::Add(n, Splat<V>(kRounder<V> + (Limits<V>::max_exponent - 1)));
  return hn::BitCast(d, hn::ShiftLeft<kFractionBits<V>>(hn::BitCast(bits, biased)));
}

// x * 2^n for an integer n, overflowing and underflowing as a product does.
template <typename V>
HWY_INLINE V Scale(V x, V n) {
#if HWY_TARGET == HWY_AVX3
  if constexpr (sizeof(V) == 64 && kIsSingle<V>) {
    return V{_mm512_maskz_scalef_ps(0xFFFF, x.raw, n.raw)};
  } else if constexpr (sizeof(V) == 64) {
    return V{_mm512_maskz_scalef_pd(0xFF, x.raw, n.raw)};
  }
#endif
  const V rounder = Splat<V>(kRounder<V>);
  const V half = hn::Sub(hn::MulAdd(n, Splat<V>(0.5), rounder), rounder);
  return hn::Mul(hn::Mul(x, PowerOfTwo(half)), PowerOfTwo(hn::Sub(n, half)));
}

// The Taylor series of exp from the term of degree kTerm on, divided by r^kTerm.
template <int kTerm, int64_t kFactorial, typename V>
HWY_INLINE V ExpSeries(V r) {
  const V coefficient = Splat<V>(1.0 / kFactorial);
  if constexpr (kTerm == (kIsSingle<V> ? 7 : 13)) {
    return coefficient;
  } else {
    return hn::MulAdd(ExpSeries<kTerm + 1, (kTerm + 1) * kFactorial>(r), r, coefficient);
  }
}

// Finds the integer `n` and returns the small p for which exp(x) = (1 + p) * 2^n.
template <typename V>
HWY_INLINE V ReduceExp(V x, V& n) {
  const V rounder = Splat<V>(kRounder<V>);
  n = hn::Sub(hn::MulAdd(x, Splat<V>(std::numbers::log2e), rounder), rounder);
  const V r = hn::NegMulAdd(n, Splat<V>(kLn2Low<V>), hn::NegMulAdd(n, Splat<V>(kLn2High<V>), x));
  return hn::MulAdd(ExpSeries<2, 2>(r), hn::Mul(r, r), r);
}

template <typename V>
HWY_INLINE V Exp(V x) {
  // Lanes that vanish are set aside, since many processors are slow to underflow.
  const auto vanishes = hn::Lt(x, Splat<V>(kIsSingle<V> ? -104 : -746));
  V n;
  const V p =
      ReduceExp(hn::IfThenZeroElse(vanishes, AtMost(x, Splat<V>(kIsSingle<V> ? 89 : 710))), n);
  return hn::IfThenZeroElse(vanishes, Scale(hn::Add(p, Splat<V>(1)), n));
}

// For floats. Below this, ExpOfNonPositive gives 0 and not what would soon be a denormal.
inline constexpr float kVanishingExponent = -87;

// A quicker exp for floats that are not above 0, or are NaN.
template <typename V>
HWY_INLINE V ExpOfNonPositive(V x) {
  const hn::DFromV<V> d;
  const hn::RebindToUnsigned<decltype(d)> bits;
  const V least = Splat<V>(kVanishingExponent);
  const V bounded = AtLeast(x, least);
  // The low bits of this sum are the exponent field of 2^n.
  const V rounder = Splat<V>(kRounder<V> + 127);
  const V biased = hn::MulAdd(bounded, Splat<V>(std::numbers::log2e), rounder);
  const V n = hn::Sub(biased, rounder);
  const V r =
      hn::NegMulAdd(n, Splat<V>(kLn2Low<V>), hn::NegMulAdd(n, Splat<V>(kLn2High<V>), bounded));
  // A minimax fit of the relative error.
  const V fit =
      Polynomial(r, 0.00829031325, 0.0418979392, 0.166676363, 0.499991495, 0.999999707, 1);
  const V power = hn::BitCast(d, hn::ShiftLeft<23>(hn::BitCast(bits, biased)));
  return hn::IfThenZeroElse(hn::Lt(x, least), hn::Mul(fit, power));
}

// exp(x) - 1 for |x| up to 80.
template <typename V>
HWY_INLINE V BoundedExpm1(V x) {
  V n;
  const V p = ReduceExp(x, n);
  const V power = PowerOfTwo(n);
  return hn::MulAdd(p, power, hn::Sub(power, Splat<V>(1)));
}

template <typename V>
HWY_INLINE V Expm1(V x) {
  const V limit = Splat<V>(40);
  const V bounded = hn::CopySign(BoundedExpm1(AtLeast(x, hn::Neg(limit))), x);
  const auto large = hn::Gt(x, limit);
  return hn::AllFalse(hn::DFromV<V>(), large) ? bounded
                                              : hn::IfThenElse(large, math::Exp(x), bounded);
}

template <typename V>
HWY_INLINE V Tanh(V x) {
  if constexpr (kIsSingle<V>) {
    // A minimax fit up to 9. Not far beyond that it passes 1, so large arguments saturate exactly.
    const V bounded = Within(x, 10);
    const V z = hn::Mul(bounded, bounded);
    const V p = Polynomial(z, 1.34198222e-08, 2.06612627e-05, 0.00349899608, 0.133839803, 1);
    const V q = Polynomial(z, 7.80472948e-07, 0.000329103839, 0.0258902064, 0.467173018, 1);
    return Within(Quotient(hn::Mul(bounded, p), q), 1);
  } else {
    const V magnitude = AtMost(hn::Abs(x), Splat<V>(20));
    const V e = BoundedExpm1(hn::Add(magnitude, magnitude));
    return hn::CopySign(Quotient(e, hn::Add(e, Splat<V>(2))), x);
  }
}

template <typename V>
HWY_INLINE V Sigmoid(V x) {
  const V one = Splat<V>(1);
  const V e = math::Exp(hn::Neg(hn::Abs(x)));
  return Quotient(hn::IfThenElse(hn::Lt(x, Splat<V>(0)), e, one), hn::Add(one, e));
}

// 2/k + 2z/(k+2) + 2z^2/(k+4) + ..., the series of 2 atanh in z = s^2.
template <int kDenominator, int kLast, typename V>
HWY_INLINE V AtanhSeries(V z) {
  const V coefficient = Splat<V>(2.0 / kDenominator);
  if constexpr (kDenominator == kLast) {
    return coefficient;
  } else {
    return hn::MulAdd(AtanhSeries<kDenominator + 2, kLast>(z), z, coefficient);
  }
}

// Finds the integer `n` and returns the f for which x = (1 + f) * 2^n, with 1 + f between the
// square roots of 1/2 and 2.
template <typename V>
HWY_INLINE V ReduceLog(V x, V& n) {
  const hn::DFromV<V> d;
  const hn::RebindToSigned<decltype(d)> bits;
  const auto denormal = hn::Lt(x, Splat<V>(Limits<V>::min()));
  const auto normal = hn::BitCast(bits, hn::IfThenElse(denormal, hn::Mul(x, Splat<V>(0x1p54)), x));
  const auto lowest = hn::BitCast(bits, Splat<V>(std::numbers::sqrt2 / 2));
  const auto exponent = hn::ShiftRight<kFractionBits<V>>(hn::Sub(normal, lowest));
  const V f = hn::Sub(hn::BitCast(d, hn::Sub(normal, hn::ShiftLeft<kFractionBits<V>>(exponent))),
                      Splat<V>(1));
  const V rounder = Splat<V>(kRounder<V>);
  n = hn::Sub(hn::BitCast(d, hn::Add(exponent, hn::BitCast(bits, rounder))),
              hn::IfThenElse(denormal, Splat<V>(kRounder<V> + 54), rounder));
  return f;
}

template <typename V>
HWY_INLINE V Log(V x) {
  V n;
  const V f = ReduceLog(x, n);
  // log(1 + f) = 2 atanh(s), and 2s = f - sf.
  const V s = Quotient(f, hn::Add(f, Splat<V>(2)));
  const V z = hn::Mul(s, s);
  const V series = AtanhSeries<3, (kIsSingle<V> ? 9 : 21)>(z);
  const V fraction = hn::NegMulAdd(s, hn::NegMulAdd(z, series, f), f);
  V y = hn::MulAdd(n, Splat<V>(kLn2High<V>), hn::MulAdd(n, Splat<V>(kLn2Low<V>), fraction));

  const V zero = Splat<V>(0);
  const V infinity = Splat<V>(Limits<V>::infinity());
  y = hn::IfThenElse(hn::Lt(x, infinity), y, x);
  y = hn::IfThenElse(hn::Lt(x, zero), Splat<V>(Limits<V>::quiet_NaN()), y);
  return hn::IfThenElse(hn::Eq(x, zero), hn::Neg(infinity), y);
}

template <typename V>
HWY_INLINE V Log1p(V x) {
  const V one = Splat<V>(1);
  const V sum = hn::Add(x, one);
  // The quotient makes up for what the sum rounded away.
  const V y = hn::Mul(math::Log(sum), Quotient(x, hn::Sub(sum, one)));
  return hn::IfThenElse(hn::Or(hn::Eq(sum, one), hn::Eq(x, Splat<V>(Limits<V>::infinity()))), x, y);
}

}  // namespace capstan::cpu::HWY_NAMESPACE::math
HWY_AFTER_NAMESPACE();

#endif
