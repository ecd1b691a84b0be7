// Vector loops that make or take bools.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/elementwise/loops/comparison_loops.cc"
#include "cpu/simd/simd.h"

// Highway is set up for this pass only now.
#include "cpu/elementwise/loops/vector_map.h"

HWY_BEFORE_NAMESPACE();
namespace capstan::cpu::HWY_NAMESPACE {
namespace {

template <LoopFn kLoop>
void Swapped(const void* const* in, uint32_t repeated, void* out, int64_t count) {
  const void* const swapped[] = {in[1], in[0]};
  kLoop(swapped, (repeated >> 1 & 1) | (repeated & 1) << 1, out, count);
}

template <typename... Types, typename Function>
void SetMirrored(Loops& loops, Loops& mirror, Function function) {
  SetVector<2, Types...>(loops, function);
  (mirror.Set(kDTypeOf<Types>, LoopCost::kMemoryBound,
              Swapped<VectorMap<hn::ScalableTag<Types>, Function, 2>>),
   ...);
}

template <int kArity, typename Function>
void SetLogical(Loops& loops, Function /*function*/) {
  loops.Set(DType::kBool, LoopCost::kMemoryBound,
            VectorMap<hn::ScalableTag<uint8_t>, Function, kArity>);
}

struct Choose {
  template <typename Bools, typename V>
  HWY_INLINE V operator()(Bools condition, V x, V y) const {
    const hn::DFromV<V> d;
    const auto words = hn::PromoteTo(hn::Rebind<uint32_t, decltype(d)>(), condition);
    if constexpr (sizeof(hn::TFromV<V>) == sizeof(uint32_t)) {
      return hn::IfThenElse(IsZero(words), y, x);
    } else {
      return hn::IfThenElse(IsZero(hn::PromoteTo(d, words)), y, x);
    }
  }
};

template <typename Bits>
HWY_FLATTEN void SelectBits(const void* const* in, uint32_t repeated, void* out, int64_t count) {
  using D = hn::ScalableTag<Bits>;
  MapStreams<D, Choose>(out, count, Stream<hn::Rebind<uint8_t, D>>(in, repeated, 0),
                        Stream<D>(in, repeated, 1), Stream<D>(in, repeated, 2));
}

}  // namespace

void AddComparison(LoopTable& t) {
  SetMirrored<float, double, int32_t, int64_t>(
      t["Less"], t["Greater"], [](auto x, auto y) HWY_ATTR { return hn::Lt(x, y); });
  SetMirrored<float, double>(t["LessEqual"], t["GreaterEqual"],
                             [](auto x, auto y) HWY_ATTR { return hn::Le(x, y); });
  SetMirrored<int32_t, int64_t>(t["LessEqual"], t["GreaterEqual"],
                                [](auto x, auto y) HWY_ATTR { return hn::Not(hn::Lt(y, x)); });
  SetVector<2, float, double, int32_t, int64_t>(
      t["Equal"], [](auto x, auto y) HWY_ATTR { return hn::Eq(x, y); });
  // Highway's own Ne is false for NaN on some targets.
  SetVector<2, float, double, int32_t, int64_t>(
      t["NotEqual"], [](auto x, auto y) HWY_ATTR { return hn::Not(hn::Eq(x, y)); });

  SetFloating<1>(t["IsNan"], [](auto x) HWY_ATTR { return hn::IsNaN(x); });
  SetFloating<1>(t["IsInf"], [](auto x) HWY_ATTR { return hn::IsInf(x); });
  SetFloating<1>(t["IsFinite"], [](auto x) HWY_ATTR { return hn::IsFinite(x); });

  SetLogical<1>(t["LogicalNot"], [](auto x) HWY_ATTR { return IsZero(x); });
  SetLogical<2>(t["LogicalAnd"],
                [](auto x, auto y) HWY_ATTR { return hn::Not(IsZero(hn::Min(x, y))); });
  SetLogical<2>(t["LogicalOr"],
                [](auto x, auto y) HWY_ATTR { return hn::Not(IsZero(hn::Or(x, y))); });

  for (const DType dtype : kPlain.Members()) {
    if (SizeOf(dtype) == 4) t["SelectV2"].Set(dtype, LoopCost::kMemoryBound, SelectBits<uint32_t>);
    if (SizeOf(dtype) == 8) t["SelectV2"].Set(dtype, LoopCost::kMemoryBound, SelectBits<uint64_t>);
  }
}

}  // namespace capstan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace capstan::cpu {

HWY_EXPORT(AddComparison);

void AddComparisonLoops(LoopTable& table) { HWY_DYNAMIC_DISPATCH(AddComparison)(table); }

}  // namespace capstan::cpu
#endif
