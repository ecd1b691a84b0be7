// Vector loops of the conversions that a compiler does not vectorise well by itself.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/elementwise/loops/conversion_loops.cc"
#include "cpu/simd/simd.h"

// Highway is set up for this pass only now.
#include "cpu/elementwise/loops/vector_map.h"
#include "cpu/simd/simd_halves.h"

HWY_BEFORE_NAMESPACE();
namespace capstan::cpu::HWY_NAMESPACE {

#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128

LoopFn FindConversion(DType /*from*/, DType /*to*/) { return nullptr; }

#else

namespace {

// The other dtypes, in the form of Float16.

struct Float32 {
  using Stored = float;
  static HWY_INLINE auto ToFloat(hn::Vec<Floats> x) { return x; }
  static HWY_INLINE auto FromFloat(hn::Vec<Floats> x) { return x; }
};

struct Int32 {
  using Stored = int32_t;
  static HWY_INLINE auto ToFloat(hn::Vec<Tag<Stored> > x) { return hn::ConvertTo(Floats(), x); }
  // What does not fit becomes the lowest value, as in Convert's own loop.
  static HWY_INLINE auto FromFloat(hn::Vec<Floats> x) {
    const auto limit = hn::Set(Floats(), 0x1p31F);
    return hn::ConvertTo(Tag<Stored>(),
                         hn::IfThenElse(hn::Lt(hn::Abs(x), limit), x, hn::Neg(limit)));
  }
};

struct UInt8 {
  using Stored = uint8_t;
  static HWY_INLINE auto ToFloat(hn::Vec<Tag<Stored> > x) {
    return Int32::ToFloat(hn::PromoteTo(Tag<int32_t>(), x));
  }
  static HWY_INLINE auto FromFloat(hn::Vec<Floats> x) {
    return hn::TruncateTo(Tag<Stored>(), hn::BitCast(Tag<uint32_t>(), Int32::FromFloat(x)));
  }
};

template <typename From, typename To>
struct Conversion {
  template <typename V>
  HWY_INLINE auto operator()(V x) const {
    return To::FromFloat(From::ToFloat(x));
  }
};

template <typename From, typename To>
HWY_FLATTEN void ConvertAll(const void* const* in, uint32_t repeated, void* out, int64_t count) {
  MapStreams<Floats, Conversion<From, To> >(out, count,
                                            Stream<Tag<typename From::Stored> >(in, repeated, 0));
}

// This one the compiler does vectorise, but only here with the target's own width.
template <typename From, typename To>
void CastAll(const void* const* in, uint32_t /*repeated*/, void* out, int64_t count) {
  const auto* const from = static_cast<const From*>(in[0]);
  for (int64_t i = 0; i < count; ++i) static_cast<To*>(out)[i] = static_cast<To>(from[i]);
}

template <typename Other>
LoopFn Between(bool to_float) {
  return to_float ? ConvertAll<Other, Float32> : ConvertAll<Float32, Other>;
}

}  // namespace

LoopFn FindConversion(DType from, DType to) {
  const bool to_float = to == DType::kFloat32;
  if (!to_float && from != DType::kFloat32) return nullptr;
  switch (to_float ? from : to) {
    case DType::kFloat16:
      return Between<Float16>(to_float);
    case DType::kBFloat16:
      return Between<BFloat16>(to_float);
    case DType::kFloat64:
      return to_float ? CastAll<double, float> : CastAll<float, double>;
    case DType::kInt32:
      return Between<Int32>(to_float);
    case DType::kUInt8:
      return Between<UInt8>(to_float);
    case DType::kBool:
      return to_float ? ConvertAll<UInt8, Float32> : nullptr;
    default:
      return nullptr;
  }
}

#endif

}  // namespace capstan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace capstan::cpu {

HWY_EXPORT(FindConversion);

LoopFn FindConversionLoop(DType from, DType to) {
  return HWY_DYNAMIC_DISPATCH(FindConversion)(from, to);
}

}  // namespace capstan::cpu
#endif
