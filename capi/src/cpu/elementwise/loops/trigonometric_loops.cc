// Vector loops of the circular and hyperbolic functions.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/elementwise/loops/trigonometric_loops.cc"
#include "cpu/simd/simd.h"

// Highway is set up for this pass only now.
#include "cpu/elementwise/loops/vector_map.h"
#include "cpu/simd/simd_math.h"

// This must follow Highway's setup.
#include <hwy/contrib/math/math-inl.h>

#include <cmath>

HWY_BEFORE_NAMESPACE();
namespace capstan::cpu::HWY_NAMESPACE {
namespace {

using math::Splat;

// Highway's sine and cosine hold up to 39,000, but without fused multiply-add they lose digits.
constexpr double kLargestAngle = HWY_NATIVE_FMA ? 39000 : 100;
constexpr double kLargestExponent = 80;
constexpr double kLargestSquared = 1e18;

// Gives an op `Formula` where |x| is at most kReach, and the C library's function elsewhere.
template <double (*kExact)(double), const double& kReach, typename Formula>
void SetWithin(Loops& loops, Formula /*formula*/) {
  SetMath<1>(loops, []<typename V>(V x) HWY_ATTR {
    const auto covered = hn::Le(hn::Abs(x), Splat<V>(kReach));
    return Mended(
        Formula()(hn::DFromV<V>(), hn::IfThenElseZero(covered, x)), covered,
        [](double value, double /*unused*/) { return kExact(value); }, x, x);
  });
}

void AddCircular(LoopTable& t) {
  static constexpr double kOne = 1;
  SetWithin<sin, kLargestAngle>(t["Sin"], [](auto d, auto x) HWY_ATTR { return hn::Sin(d, x); });
  SetWithin<cos, kLargestAngle>(t["Cos"], [](auto d, auto x) HWY_ATTR { return hn::Cos(d, x); });
  SetWithin<tan, kLargestAngle>(
      t["Tan"], [](auto d, auto x) HWY_ATTR { return Quotient(hn::Sin(d, x), hn::Cos(d, x)); });
  SetWithin<asin, kOne>(t["Asin"], [](auto d, auto x) HWY_ATTR { return hn::Asin(d, x); });
  SetWithin<acos, kOne>(t["Acos"], [](auto d, auto x) HWY_ATTR { return hn::Acos(d, x); });
  SetMath<1>(t["Atan"], []<typename V>(V x) HWY_ATTR { return hn::Atan(hn::DFromV<V>(), x); });
  SetMath<2>(t["Atan2"], []<typename V>(V y, V x) HWY_ATTR {
    const V slope = hn::Abs(Quotient(y, x));
    const V acute = hn::Atan(hn::DFromV<V>(), slope);
    const V angle =
        hn::IfThenElse(IsBelowZero(x), hn::Sub(Splat<V>(std::numbers::pi), acute), acute);
    return Mended(hn::CopySign(angle, y), hn::Eq(slope, slope), atan2, y, x);
  });
}

void AddHyperbolic(LoopTable& t) {
  SetWithin<sinh, kLargestExponent>(t["Sinh"], []<typename V>(auto /*d*/, V x) HWY_ATTR {
    const V e = math::BoundedExpm1(hn::Abs(x));
    const V twice = hn::Add(e, Quotient(e, hn::Add(e, Splat<V>(1))));
    return hn::CopySign(hn::Mul(twice, Splat<V>(0.5)), x);
  });
  SetWithin<cosh, kLargestExponent>(t["Cosh"], []<typename V>(auto /*d*/, V x) HWY_ATTR {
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
