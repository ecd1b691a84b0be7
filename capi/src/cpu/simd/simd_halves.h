// The 16-bit floats in vectors, which are computed as float32. Include it after cpu/simd/simd.h.

#if defined(CAPSTAN_COMPUTE_SIMD_HALVES_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef CAPSTAN_COMPUTE_SIMD_HALVES_H_
#undef CAPSTAN_COMPUTE_SIMD_HALVES_H_
#else
#define CAPSTAN_COMPUTE_SIMD_HALVES_H_
#endif

#include "cpu/elementwise/loops/vector_map.h"

HWY_BEFORE_NAMESPACE();
namespace capstan::cpu::HWY_NAMESPACE {

// Highway's emulated 16-bit floats neither round nor keep infinities.
#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128

template <int kArity, typename Function>
void SetHalves(Loops& /*loops*/, Function /*function*/) {}

#else

using Floats = hn::ScalableTag<float>;
template <typename T>
using Tag = hn::Rebind<T, Floats>;

// The stored type of each dtype, and its ways to and from float32.

struct Float16 {
  using Stored = uint16_t;
  static HWY_INLINE auto ToFloat(hn::Vec<Tag<Stored> > x) {
    return hn::PromoteTo(Floats(), hn::BitCast(Tag<hwy::float16_t>(), x));
  }
  static HWY_INLINE auto FromFloat(hn::Vec<Floats> x) {
    return hn::BitCast(Tag<Stored>(), hn::DemoteTo(Tag<hwy::float16_t>(), x));
  }
};

struct BFloat16 {
  using Stored = uint16_t;
  static HWY_INLINE auto ToFloat(hn::Vec<Tag<Stored> > x) {
    return hn::BitCast(Floats(), hn::ShiftLeft<16>(hn::PromoteTo(Tag<uint32_t>(), x)));
  }
  // To the nearest, and from halfway to the even one.
  static HWY_INLINE auto FromFloat(hn::Vec<Floats> x) {
    const Tag<uint32_t> d;
    const auto bits = hn::BitCast(d, x);
    const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(d, 1));
    const auto rounded = hn::Add(bits, hn::Add(odd, hn::Set(d, 0x7FFF)));
    const auto quiet = hn::Or(bits, hn::Set(d, 0x400000));
    const auto result = hn::IfThenElse(hn::RebindMask(d, hn::IsNaN(x)), quiet, rounded);
    return hn::TruncateTo(Tag<Stored>(), hn::ShiftRight<16>(result));
  }
};

template <typename Half, typename Function>
struct AsFloats {
  template <typename... V>
  HWY_INLINE auto operator()(V... x) const {
    return Half::FromFloat(Function()(Half::ToFloat(x)...));
  }
};

// Gives a cheap op loops that convert in registers. Converting through memory would cost more than
// such an op does.
template <int kArity, typename Function>
void SetHalves(Loops& loops, Function /*function*/) {
  loops.Set(DType::kFloat16, LoopCost::kMemoryBound,
            VectorMap<Tag<uint16_t>, AsFloats<Float16, Function>, kArity>);
  loops.Set(DType::kBFloat16, LoopCost::kMemoryBound,
            VectorMap<Tag<uint16_t>, AsFloats<BFloat16, Function>, kArity>);
}

#endif

}  // namespace capstan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
