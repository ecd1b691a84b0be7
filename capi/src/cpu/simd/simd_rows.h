// Loops over rows of any length, a vector at a time. Include it after cpu/simd/simd.h.

#if defined(CAPSTAN_COMPUTE_SIMD_ROWS_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef CAPSTAN_COMPUTE_SIMD_ROWS_H_
#undef CAPSTAN_COMPUTE_SIMD_ROWS_H_
#else
#define CAPSTAN_COMPUTE_SIMD_ROWS_H_
#endif

#include "cpu/simd/simd.h"

HWY_BEFORE_NAMESPACE();
namespace capstan::cpu::HWY_NAMESPACE {

template <typename T>
using VectorOf = hn::Vec<hn::ScalableTag<T>>;
template <typename T>
inline constexpr int64_t kLanes = hn::MaxLanes(hn::ScalableTag<T>());

// One vector's share of each of several rows: all its lanes, or only the first `count`.
template <typename T, bool kWhole>
struct RowPart {
  using D = hn::ScalableTag<T>;

  HWY_INLINE VectorOf<T> Load(const T* row) const {
    if constexpr (kWhole) return hn::LoadU(D(), row + offset);
    return LoadFirst(D(), row + offset, count);
  }
  HWY_INLINE void Store(VectorOf<T> v, T* row) const {
    if constexpr (kWhole) return hn::StoreU(v, D(), row + offset);
    StoreFirst(v, D(), row + offset, count);
  }
  // `v`, with `neutral` in the lanes beyond the row.
  HWY_INLINE VectorOf<T> Padded(VectorOf<T> v, VectorOf<T> neutral) const {
    if constexpr (kWhole) return v;
    return hn::IfThenElse(hn::FirstN(D(), count), v, neutral);
  }

  int64_t offset;
  size_t count;
};

// Calls body(RowPart) from the start of a row to its end.
template <typename T, typename Body>
HWY_INLINE HWY_FLATTEN void ForEachPart(int64_t length, const Body& body) {
  int64_t i = 0;
  for (; i + kLanes<T> <= length; i += kLanes<T>) body(RowPart<T, true>{i, kLanes<T>});
  if constexpr (kLanes<T> > 1) {
    if (i < length) body(RowPart<T, false>{i, static_cast<size_t>(length - i)});
  }
}

template <typename V>
HWY_INLINE hn::TFromV<V> SumOf(V v) {
  return hn::GetLane(hn::SumOfLanes(hn::DFromV<V>(), v));
}

}  // namespace capstan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
