// Vector loops of the circular and hyperbolic functions.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/elementwise/loops/trigonometric_loops.cc"
#include "cpu/simd/simd.h"

// Highway is set up for this pass only now.
#include "cpu/elementwise/loops/vector_map.h"
#include "cpu/simd/simd_math.h"

// This must follow Highway's setup.
#include <hwy/contrib/math/math-inl.h>

#include <array>
#include <cmath>

HWY_BEFORE_NAMESPACE();
namespace capstan::cpu::HWY_NAMESPACE {
namespace {

using math::Splat;

// How far ReduceAngle keeps every digit.
constexpr double kLargestAngle = HWY_NATIVE_FMA ? 39000 : 100;
constexpr double kLargestExponent = 80;
constexpr double kLargestSquared = 1e18;

// Gives an op `Formula` where |x| is at most kReach, and the C library's function elsewhere.
template <double (*kExact)(double), const double& kReach, const double& kDoubleReach = kReach,
          typename Formula>
void SetWithin(Loops& loops, Formula /*formula*/) {
  SetMath<1>(loops, []<typename V>(V x) HWY_ATTR {
    const auto covered = hn::Le(hn::Abs(x), Splat<V>(math::kIsSingle<V> ? kReach : kDoubleReach));
    return Mended(
        Formula()(hn::DFromV<V>(), hn::IfThenElseZero(covered, x)), covered,
        [](double value, double /*unused*/) { return kExact(value); }, x, x);
  });
}

// `x`, negated where `signs` has its sign bit set.
template <typename V>
HWY_INLINE V FlippedBy(V signs, V x) {
  return hn::Xor(x, hn::And(signs, hn::SignBit(hn::DFromV<V>())));
}

// An angle as a number of quarter turns, and the sine and cosine of what is left over.
template <typename V>
struct ReducedAngle {
  V quarters;  // In its low bits.
  V sine;
  V cosine;

  // The sine of the angle plus kMore quarter turns.
  template <int kMore>
  HWY_INLINE V Sine() const {
    const hn::DFromV<V> d;
    const hn::RebindToUnsigned<decltype(d)> bits;
    const auto count = hn::Add(hn::BitCast(bits, quarters), hn::Set(bits, kMore));
    const auto is_odd = hn::RebindMask(d, hn::TestBit(count, hn::Set(bits, 1)));
    const auto half_turns = hn::ShiftLeft<8 * sizeof(hn::TFromV<V>) - 2>(count);
    return FlippedBy(hn::BitCast(d, half_turns), hn::IfThenElse(is_odd, cosine, sine));
  }
};

// `x` is not negative. The polynomials interpolate at Chebyshev's points, up to pi / 4.
template <typename V>
HWY_INLINE ReducedAngle<V> ReduceAngle(V x) {
  constexpr bool kSingle = math::kIsSingle<V>;
  // pi / 2 in three parts. Without a fused multiply-add, short ones keep the products exact.
  constexpr std::array<double, 3> kQuarter =
      HWY_NATIVE_FMA
          ? (kSingle
                 ? std::array{0x1.921fb6p+0, -0x1.777a5cp-25, -0x1.ee59dap-50}
                 : std::array{0x1.921fb54442d18p+0, 0x1.1a62633145c07p-54, -0x1.f1976b7ed8fbcp-110})
          : (kSingle
                 ? std::array{0x1.922p+0, -0x1.2aefp-18, 0x1.68c234p-39}
                 : std::array{0x1.921fb54442dp+0, 0x1.8469898cc518p-48, -0x1.fc8f8cbb5bf6cp-97});
  const V rounder = Splat<V>(math::kRounder<V>);
  const V quarters = hn::MulAdd(x, Splat<V>(2 * std::numbers::inv_pi), rounder);
  const V n = hn::Sub(quarters, rounder);
  V r = x;
  for (const double part : kQuarter) r = hn::NegMulAdd(n, Splat<V>(part), r);
  const V z = hn::Mul(r, r);
  if constexpr (kSingle) {
    const V odd = math::Polynomial(z, -0.000195845646, 0.00833273277, -0.166666646);
    return {quarters, hn::MulAdd(hn::Mul(r, z), odd, r),
            math::Polynomial(z, 2.45446088e-05, -0.00138882875, 0.0416666646, -0.5, 1)};
  } else {
    const V odd =
        math::Polynomial(z, 1.5916275566131983e-10, -2.5051105945260848e-08, 2.755731597746006e-06,
                         -0.00019841269836515815, 0.008333333333330787, -0.16666666666666666);
    return {quarters, hn::MulAdd(hn::Mul(r, z), odd, r),
            math::Polynomial(z, -1.1381472741781293e-11, 2.087613006576344e-09,
                             -2.7557317193473843e-07, 2.4801587298613823e-05,
                             -0.0013888888888887296, 0.041666666666666664, -0.5, 1)};
  }
}

// Highway's for floats is a unit off at 1. This polynomial interpolates there too.
template <typename V>
HWY_INLINE V ArcTangent(V x) {
  if constexpr (math::kIsSingle<V>) {
    const V slope = hn::Abs(x);
    const auto is_steep = hn::Gt(slope, Splat<V>(1));
    const V t = hn::IfThenElse(is_steep, Quotient(Splat<V>(1), slope), slope);
    const V z = hn::Mul(t, t);
    const V w = hn::Mul(z, z);
    const V even = math::Polynomial(w, -0.0161140118, -0.0754918021, -0.142158654, -0.333332138);
    const V odd = math::Polynomial(w, 0.0028340643, 0.0429732784, 0.106739855, 0.199947571);
    const V angle = hn::MulAdd(hn::MulAdd(odd, z, even), hn::Mul(t, z), t);
    return FlippedBy(
        x, hn::IfThenElse(is_steep, hn::Sub(Splat<V>(std::numbers::pi / 2), angle), angle));
  } else {
    return hn::Atan(hn::DFromV<V>(), x);
  }
}

void AddCircular(LoopTable& t) {
  static constexpr double kOne = 1;
  SetWithin<sin, kLargestAngle>(t["Sin"], [](auto /*d*/, auto x) HWY_ATTR {
    return FlippedBy(x, ReduceAngle(hn::Abs(x)).template Sine<0>());
  });
  SetWithin<cos, kLargestAngle>(t["Cos"], [](auto /*d*/, auto x) HWY_ATTR {
    return ReduceAngle(hn::Abs(x)).template Sine<1>();
  });
  SetWithin<tan, kLargestAngle>(t["Tan"], [](auto /*d*/, auto x) HWY_ATTR {
    const auto angle = ReduceAngle(hn::Abs(x));
    return FlippedBy(x, Quotient(angle.template Sine<0>(), angle.template Sine<1>()));
  });
  SetWithin<asin, kOne>(t["Asin"], [](auto d, auto x) HWY_ATTR { return hn::Asin(d, x); });
  SetWithin<acos, kOne>(t["Acos"], [](auto d, auto x) HWY_ATTR { return hn::Acos(d, x); });
  SetMath<1>(t["Atan"], [](auto x) HWY_ATTR { return ArcTangent(x); });
  SetMath<2>(t["Atan2"], []<typename V>(V y, V x) HWY_ATTR {
    const V slope = hn::Abs(Quotient(y, x));
    const V acute = ArcTangent(slope);
    const V angle =
        hn::IfThenElse(IsBelowZero(x), hn::Sub(Splat<V>(std::numbers::pi), acute), acute);
    return Mended(hn::CopySign(angle, y), hn::Eq(slope, slope), atan2, y, x);
  });
}

void AddHyperbolic(LoopTable& t) {
  // In float64 TensorFlow gives the C library's values, and its clients compare every bit.
  static constexpr double kNowhere = -1;
  SetWithin<sinh, kLargestExponent, kNowhere>(t["Sinh"], []<typename V>(auto /*d*/, V x) HWY_ATTR {
    const V e = math::BoundedExpm1(hn::Abs(x));
    const V twice = hn::Add(e, Quotient(e, hn::Add(e, Splat<V>(1))));
    return hn::CopySign(hn::Mul(twice, Splat<V>(0.5)), x);
  });
  SetWithin<cosh, kLargestExponent, kNowhere>(t["Cosh"], []<typename V>(auto /*d*/, V x) HWY_ATTR {
    const V e = math::Exp(hn::Abs(x));
    return hn::MulAdd(e, Splat<V>(0.5), Quotient(Splat<V>(0.5), e));
  });
  SetWithin<asinh, kLargestSquared>(t["Asinh"], []<typename V>(auto /*d*/, V x) HWY_ATTR {
    const V one = Splat<V>(1);
    const V excess = Quotient(hn::Mul(x, x), hn::Add(one, hn::Sqrt(hn::MulAdd(x, x, one))));
    return hn::CopySign(math::Log1p(hn::Add(hn::Abs(x), excess)), x);
  });
  SetWithin<acosh, kLargestSquared>(t["Acosh"], []<typename V>(auto /*d*/, V x) HWY_ATTR {
    const V excess = hn::Sub(x, Splat<V>(1));
    const V root = hn::Mul(hn::Sqrt(excess), hn::Sqrt(hn::Add(x, Splat<V>(1))));
    return math::Log1p(hn::Add(excess, root));
  });
  SetMath<1>(t["Atanh"], []<typename V>(V x) HWY_ATTR {
    const V a = hn::Abs(x);
    const V twice = math::Log1p(Quotient(hn::Add(a, a), hn::Sub(Splat<V>(1), a)));
    return hn::CopySign(hn::Mul(twice, Splat<V>(0.5)), x);
  });
}

}  // namespace

void AddTrigonometric(LoopTable& table) {
  AddCircular(table);
  AddHyperbolic(table);
}

}  // namespace capstan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace capstan::cpu {

HWY_EXPORT(AddTrigonometric);

void AddTrigonometricLoops(LoopTable& table) { HWY_DYNAMIC_DISPATCH(AddTrigonometric)(table); }

}  // namespace capstan::cpu
#endif
