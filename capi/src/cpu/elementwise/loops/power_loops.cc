// Vector loops of powers and remainders.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/elementwise/loops/power_loops.cc"
#include <cmath>

#include "cpu/simd/simd.h"

// Highway is set up for this pass only now.
#include "cpu/elementwise/loops/vector_map.h"
#include "cpu/simd/simd_math.h"

HWY_BEFORE_NAMESPACE();
namespace capstan::cpu::HWY_NAMESPACE {
namespace {

using math::Splat;

double ExactPow(double x, double y) { return std::pow(x, y); }

// In double, the error of exp(y log x) stays below the last place of a float.
template <typename V>
HWY_INLINE V FloatPower(V x, V y) {
  const hn::Rebind<double, hn::DFromV<V>> wide;
  const auto exponent = hn::Mul(hn::PromoteTo(wide, y), math::Log(hn::PromoteTo(wide, x)));
  return hn::DemoteTo(hn::DFromV<V>(), math::Exp(exponent));
}

// A number as the sum of two doubles. The arithmetic on them needs a fused multiply-add.
template <typename V>
struct Extended {
  V high;
  V low;
};

template <typename V>
HWY_INLINE Extended<V> Times(Extended<V> a, Extended<V> b) {
  const V high = hn::Mul(a.high, b.high);
  const V lost = hn::MulSub(a.high, b.high, high);
  return {high, hn::MulAdd(a.high, b.low, hn::MulAdd(a.low, b.high, lost))};
}

// `large` is 0, or at least as large as `small`.
template <typename V>
HWY_INLINE Extended<V> Plus(Extended<V> large, Extended<V> small) {
  const V high = hn::Add(large.high, small.high);
  const V lost = hn::Add(hn::Sub(large.high, high), small.high);
  return {high, hn::Add(lost, hn::Add(large.low, small.low))};
}

// As math::Log, for a finite x above zero, with the 11 more bits that a large exponent uses up.
template <typename V>
HWY_INLINE Extended<V> ExtendedLog(V x) {
  const V zero = Splat<V>(0);
  V n;
  const V f = math::ReduceLog(x, n);
  const Extended<V> divisor = Plus<V>({Splat<V>(2), zero}, {f, zero});
  const V reciprocal = Quotient(Splat<V>(1), divisor.high);
  const V quotient = hn::Mul(f, reciprocal);
  const V left = hn::NegMulAdd(quotient, divisor.low, hn::NegMulAdd(quotient, divisor.high, f));
  const Extended<V> s = {quotient, hn::Mul(left, reciprocal)};
  const Extended<V> z = Times(s, s);
  const Extended<V> series = Plus<V>({Splat<V>(2.0 / 3), Splat<V>(0x1p-53 / 3)},
                                     {hn::Mul(z.high, math::AtanhSeries<5, 25>(z.high)), zero});
  const Extended<V> fraction =
      Plus<V>({hn::Add(s.high, s.high), hn::Add(s.low, s.low)}, Times(Times(s, z), series));
  const Extended<V> whole = {hn::Mul(n, Splat<V>(math::kLn2High<V>)),
                             hn::Mul(n, Splat<V>(math::kLn2Low<V>))};
  const Extended<V> sum = Plus(whole, fraction);
  return Plus<V>({sum.high, zero}, {sum.low, zero});
}

// As math::Exp, but only its last sum loses a digit, so a result that a double holds is exact.
template <typename V>
HWY_INLINE V ExtendedExp(Extended<V> x) {
  const auto vanishes = hn::Lt(x.high, Splat<V>(-746));
  const V high = hn::IfThenZeroElse(vanishes, math::AtMost(x.high, Splat<V>(710)));
  const V low = hn::IfThenElseZero(hn::Eq(high, x.high), x.low);
  const V rounder = Splat<V>(math::kRounder<V>);
  const V n = hn::Sub(hn::MulAdd(high, Splat<V>(std::numbers::log2e), rounder), rounder);
  const V coarse = hn::NegMulAdd(n, Splat<V>(math::kLn2High<V>), high);
  const V fine = hn::NegMulAdd(n, Splat<V>(math::kLn2Low<V>), low);
  const V r = hn::Add(coarse, fine);
  const V linear = hn::Add(Splat<V>(1), r);
  const V lost = hn::MulAdd(hn::Add(hn::Sub(coarse, r), fine), linear,
                            hn::Add(hn::Sub(Splat<V>(1), linear), r));
  // The rest of the Taylor series, in two halves that do not wait for each other.
  const V z = hn::Mul(r, r);
  const V even =
      math::Polynomial(z, 1.0 / 479001600, 1.0 / 3628800, 1.0 / 40320, 1.0 / 720, 1.0 / 24, 0.5);
  const V odd = math::Polynomial(z, 1.0 / 6227020800, 1.0 / 39916800, 1.0 / 362880, 1.0 / 5040,
                                 1.0 / 120, 1.0 / 6);
  const V rest = hn::MulAdd(hn::MulAdd(odd, r, even), z, lost);
  return hn::IfThenZeroElse(vanishes, math::Scale(hn::Add(linear, rest), n));
}

// NaN for a base that is not finite, or for zero to a power that is not above zero.
template <typename V>
HWY_INLINE V DoublePower(V x, V y) {
  const V power = ExtendedExp(Times(ExtendedLog(x), {y, Splat<V>(0)}));
  const auto is_usual = hn::And(IsAboveZero(x), hn::Lt(x, Splat<V>(math::Limits<V>::infinity())));
  return hn::IfThenElse(is_usual, power,
                        hn::IfThenZeroElse(hn::And(IsZero(x), IsAboveZero(y)),
                                           Splat<V>(math::Limits<V>::quiet_NaN())));
}

struct AnyPower {
  template <typename V>
  HWY_INLINE V operator()(V x, V y) const {
    V magnitude;
    if constexpr (math::kIsSingle<V>) {
      magnitude = FloatPower(hn::Abs(x), y);
    } else {
      magnitude = DoublePower(hn::Abs(x), y);
    }
    // Without vector instructions, Highway stops at the largest float instead of overflowing.
    const auto in_range = hn::Lt(magnitude, Splat<V>(math::Limits<V>::max()));
    const auto is_whole = hn::And(hn::Eq(hn::Floor(y), y), hn::Lt(hn::Abs(y), Splat<V>(1 << 23)));
    const V half = hn::Mul(y, Splat<V>(0.5));
    const auto is_odd = hn::And(is_whole, hn::Lt(hn::Floor(half), half));
    const auto is_real = hn::Or(hn::Or(IsAboveZero(x), IsZero(x)), is_whole);
    return Mended(hn::IfThenElse(is_odd, hn::CopySign(magnitude, x), magnitude),
                  hn::And(is_real, in_range), ExactPow, x, y);
  }
};

template <int kExponent>
struct WholePower {
  template <typename V>
  HWY_INLINE V operator()(V x) const {
    const V base = kExponent < 0 ? Quotient(Splat<V>(1), x) : x;
    V power = base;
    for (int i = 1; i < std::abs(kExponent); ++i) power = hn::Mul(power, base);
    return power;
  }
};

template <bool kReciprocal>
struct Root {
  template <typename V>
  HWY_INLINE V operator()(V x) const {
    // Unlike a square root, a power of -0 or of -infinity is not negative or NaN.
    const auto is_edge = hn::Or(IsZero(x), hn::Eq(x, Splat<V>(-math::Limits<V>::infinity())));
    const V root = hn::Sqrt(hn::IfThenElse(is_edge, hn::Abs(x), x));
    return kReciprocal ? Quotient(Splat<V>(1), root) : root;
  }
};

// Null unless the exponent has a shorter way.
template <typename T>
LoopFn LoopForExponent(T exponent) {
  using D = hn::ScalableTag<T>;
  const std::pair<T, LoopFn> loops[] = {
      {2, VectorMap<D, WholePower<2>, 1>},   {1, VectorMap<D, WholePower<1>, 1>},
      {3, VectorMap<D, WholePower<3>, 1>},   {4, VectorMap<D, WholePower<4>, 1>},
      {-1, VectorMap<D, WholePower<-1>, 1>}, {-2, VectorMap<D, WholePower<-2>, 1>},
      {0.5, VectorMap<D, Root<false>, 1>},   {-0.5, VectorMap<D, Root<true>, 1>}};
  for (const auto& [known, loop] : loops) {
    if (exponent == known) return loop;
  }
  return nullptr;
}

template <typename T>
void Power(const void* const* in, uint32_t repeated, void* out, int64_t count) {
  const auto* x = static_cast<const T*>(in[0]);
  const auto* y = static_cast<const T*>(in[1]);
  const bool one_base = (repeated & 1) != 0;
  const bool one_exponent = (repeated & 2) != 0;
  if (const LoopFn loop = one_exponent ? LoopForExponent(*y) : nullptr) {
    loop(in, repeated, out, count);
  } else if constexpr (std::is_same_v<T, float> || HWY_NATIVE_FMA) {
    VectorMap<hn::Rebind<T, hn::ScalableTag<double>>, AnyPower, 2>(in, repeated, out, count);
  } else {
    for (int64_t i = 0; i < count; ++i) {
      static_cast<T*>(out)[i] = std::pow(x[one_base ? 0 : i], y[one_exponent ? 0 : i]);
    }
  }
}

#if HWY_NATIVE_FMA
double ExactRemainder(double x, double y) { return std::fmod(x, y); }

// Exact, because the quotient is a whole number that is right or one too large.
template <typename V>
HWY_INLINE V Remainder(V x, V y) {
  const V divisor = hn::Abs(y);
  const V quotient = hn::Floor(Quotient(hn::Abs(x), divisor));
  const V left = hn::NegMulAdd(quotient, divisor, hn::Abs(x));
  const auto covered = hn::And(hn::Lt(quotient, Splat<V>(math::kRounder<V> / 4)),
                               hn::Lt(divisor, Splat<V>(math::Limits<V>::infinity())));
  return Mended(hn::CopySign(hn::IfThenElse(IsBelowZero(left), hn::Add(left, divisor), left), x),
                covered, ExactRemainder, x, y);
}
#endif

}  // namespace

void AddPowers(LoopTable& t) {
  t["Pow"].Set(DType::kFloat32, LoopCost::kScalar, Power<float>);
  t["Pow"].Set(DType::kFloat64, LoopCost::kScalar, Power<double>);
#if HWY_NATIVE_FMA
  SetMath<2>(t["TruncateMod"], [](auto x, auto y) HWY_ATTR { return Remainder(x, y); });
  SetMath<2>(t["FloorMod"], [](auto x, auto y) HWY_ATTR {
    const auto left = Remainder(x, y);
    const auto signs_differ = hn::Or(hn::And(IsBelowZero(left), IsAboveZero(y)),
                                     hn::And(IsAboveZero(left), IsBelowZero(y)));
    return hn::IfThenElse(signs_differ, hn::Add(left, y), left);
  });
#endif
}

}  // namespace capstan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace capstan::cpu {

HWY_EXPORT(AddPowers);

void AddPowerLoops(LoopTable& table) { HWY_DYNAMIC_DISPATCH(AddPowers)(table); }

}  // namespace capstan::cpu
#endif
