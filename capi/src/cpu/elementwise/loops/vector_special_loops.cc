// Vector loops of special functions. Each leaves its rare, hard arguments to the scalar function.

#include "cpu/elementwise/special_functions.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/elementwise/loops/vector_special_loops.cc"
#include "cpu/simd/simd.h"

// Highway is set up for this pass only now.
#include "cpu/elementwise/loops/vector_map.h"
#include "cpu/simd/simd_math.h"

HWY_BEFORE_NAMESPACE();
namespace capstan::cpu::HWY_NAMESPACE {
namespace {

using math::Polynomial;
using math::Splat;

double ExactInverseErf(double y, double /*unused*/) { return InverseErf(y); }
double ExactLogGamma(double x, double /*unused*/) { return LogGamma(x); }

// As Giles found, erfinv(y) / y is smooth in w = -log(1 - y^2). These fits interpolate it at
// Chebyshev's points of [0, 6.25], which reaches |y| = 0.999.
template <typename V>
HWY_INLINE V VectorInverseErf(V y) {
  const V one = Splat<V>(1);
  const V w = hn::Neg(math::Log(hn::Mul(hn::Sub(one, y), hn::Add(one, y))));
  const V t = hn::Sub(w, Splat<V>(3.125));
  const V s = hn::Mul(t, t);
  // Even and odd terms apart halve the wait for each other's results.
  V even;
  V odd;
  if constexpr (math::kIsSingle<V>) {
    even = Polynomial(s, 6.98368073e-10, -2.56528767e-08, -1.37997428e-06, 0.000186759402,
                      -0.00603368315);
    odd = Polynomial(s, -4.60764651e-09, 4.25662791e-07, -1.38870197e-05, -0.000740698709,
                     0.240158181);
  } else {
    even = Polynomial(s, -1.113483769832702e-21, 1.150022252066253e-18, -1.3016928016796445e-16,
                      6.5964077124208341e-15, -8.1183994430743526e-14, -1.2976885526532075e-11,
                      1.0512181539804126e-09, -2.9070382262927266e-08, -1.3654691850603575e-06,
                      0.00018673420802464837, -0.0060336708714278497);
    odd = Polynomial(s, 3.240704459379902e-21, -3.4996044354754177e-19, 1.5574320246233251e-17,
                     -4.0282154327661744e-17, -4.0012377350918961e-14, 2.6304834740560442e-12,
                     -5.414287198084716e-11, -4.1126608200232397e-09, 4.2347881737823391e-07,
                     -1.3882523394405316e-05, -0.00074070253415447704, 0.24015818242558831);
  }
  const V ratio = hn::MulAdd(hn::MulAdd(even, t, odd), t,
                             Splat<V>(math::kIsSingle<V> ? 1.65365456 : 1.6536545626831027));
  return Mended(hn::Mul(ratio, y), hn::Le(w, Splat<V>(6.25)), ExactInverseErf, y, y);
}

// For doubles, to about 1e-13: Stirling's series at |x| + 6, brought back by the recurrence, and
// below zero by reflection too.
template <typename V>
HWY_INLINE V RoughLogGamma(V x) {
  const V a = hn::Abs(x);
  const V z = hn::Add(a, Splat<V>(6));
  const V inverse = Quotient(Splat<V>(1), z);
  const V series = Polynomial(hn::Mul(inverse, inverse), 1.0 / 156, -691.0 / 360360, 1.0 / 1188,
                              -1.0 / 1680, 1.0 / 1260, -1.0 / 360, 1.0 / 12);
  constexpr double kLogRootOfTwoPi = 0.91893853320467274;
  const V shifted = hn::MulAdd(hn::Sub(z, Splat<V>(0.5)), math::Log(z),
                               hn::MulAdd(series, inverse, hn::Sub(Splat<V>(kLogRootOfTwoPi), z)));
  // (a + 1) (a + 2) ... (a + 5)
  const V rising = Polynomial(a, 1, 15, 85, 225, 274, 120);
  V divisor = hn::Mul(rising, a);
  const auto negative = IsBelowZero(x);
  if (!hn::AllFalse(hn::DFromV<V>(), negative)) {
    const V r = hn::Abs(hn::Sub(a, hn::Round(a)));
    const V angle = hn::Mul(r, Splat<V>(std::numbers::pi));
    const V sinc = Polynomial(hn::Mul(angle, angle), 1.0 / 355687428096000, -1.0 / 1307674368000,
                              1.0 / 6227020800, -1.0 / 39916800, 1.0 / 362880, -1.0 / 5040,
                              1.0 / 120, -1.0 / 6, 1);
    divisor = hn::IfThenElse(negative, Quotient(rising, hn::Mul(r, sinc)), divisor);
  }
  const V result = hn::Sub(shifted, math::Log(divisor));
  return hn::IfThenElse(negative, hn::Neg(result), result);
}

// Half a vector of floats at a time, in double precision.
struct LogGammaOfFloats {
  template <typename V>
  HWY_INLINE V operator()(V x) const {
    const V rough =
        hn::DemoteTo(hn::DFromV<V>(), RoughLogGamma(hn::PromoteTo(hn::ScalableTag<double>(), x)));
    const auto at_zero = hn::Or(hn::Eq(x, Splat<V>(1)), hn::Eq(x, Splat<V>(2)));
    const auto in_range =
        hn::And(hn::Gt(hn::Abs(rough), Splat<V>(1e-4)), hn::Lt(hn::Abs(rough), Splat<V>(1e38)));
    return Mended(hn::IfThenZeroElse(at_zero, rough), hn::Or(at_zero, in_range), ExactLogGamma, x,
                  x);
  }
};

}  // namespace

void AddVectorSpecial(LoopTable& t) {
  SetFloating<1>(
      t["Erfinv"], [](auto y) HWY_ATTR { return VectorInverseErf(y); }, LoopCost::kScalar);
  using Floats = hn::Rebind<float, hn::ScalableTag<double>>;
  t["Lgamma"].Set(DType::kFloat32, LoopCost::kLibraryCall, VectorMap<Floats, LogGammaOfFloats, 1>);
}

}  // namespace capstan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace capstan::cpu {

HWY_EXPORT(AddVectorSpecial);

void AddVectorSpecialLoops(LoopTable& table) { HWY_DYNAMIC_DISPATCH(AddVectorSpecial)(table); }

}  // namespace capstan::cpu
#endif
