// Swish and hard swish of float vectors, with their slopes. Include it after cpu/simd/simd.h.

#if defined(CAPSTAN_CPU_SIMD_SWISH_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef CAPSTAN_CPU_SIMD_SWISH_H_
#undef CAPSTAN_CPU_SIMD_SWISH_H_
#else
#define CAPSTAN_CPU_SIMD_SWISH_H_
#endif

#include "cpu/simd/simd.h"
#include "cpu/simd/simd_math.h"

HWY_BEFORE_NAMESPACE();
namespace capstan::cpu::HWY_NAMESPACE::math {

// The sigmoid, but 0 where that is nearly a denormal.
template <typename V>
HWY_INLINE V SwishGate(V x) {
  const V one = Splat<V>(1);
  const V e = ExpOfNonPositive(hn::Neg(hn::Abs(x)));
  return Quotient(hn::IfThenElse(hn::Lt(x, Splat<V>(0)), e, one), hn::Add(one, e));
}

template <typename V>
HWY_INLINE V Swish(V x) {
  return hn::Mul(x, SwishGate(x));
}

template <typename V>
HWY_INLINE V SwishSlope(V x) {
  const V one = Splat<V>(1);
  const V gate = SwishGate(x);
  return hn::Mul(gate, hn::MulAdd(x, hn::Sub(one, gate), one));
}

// Relu6(x + 3)
template <typename V>
HWY_INLINE V HardSwishRamp(V x) {
  return AtMost(AtLeast(hn::Add(x, Splat<V>(3)), Splat<V>(0)), Splat<V>(6));
}

template <typename V>
HWY_INLINE V HardSwish(V x) {
  return hn::Mul(x, hn::Mul(HardSwishRamp(x), Splat<V>(1.0 / 6)));
}

template <typename V>
HWY_INLINE V HardSwishSlope(V x) {
  const V ramp = HardSwishRamp(x);
  const auto rises = hn::And(hn::Gt(ramp, Splat<V>(0)), hn::Lt(ramp, Splat<V>(6)));
  return hn::Mul(hn::Add(ramp, hn::IfThenElseZero(rises, x)), Splat<V>(1.0 / 6));
}

}  // namespace capstan::cpu::HWY_NAMESPACE::math
HWY_AFTER_NAMESPACE();

#endif
