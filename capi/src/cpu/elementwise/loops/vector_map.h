// Makes a LoopFn of a function of Highway vectors. Include it after cpu/simd/simd.h.

#if defined(CAPSTAN_COMPUTE_VECTOR_MAP_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef CAPSTAN_COMPUTE_VECTOR_MAP_H_
#undef CAPSTAN_COMPUTE_VECTOR_MAP_H_
#else
#define CAPSTAN_COMPUTE_VECTOR_MAP_H_
#endif

#include <type_traits>

#include "cpu/elementwise/loop_table.h"
#include "cpu/simd/simd.h"

HWY_BEFORE_NAMESPACE();
namespace capstan::cpu::HWY_NAMESPACE {

// An input of a loop. A repeated element is read from a vector of copies, at an index that is
// masked to zero, so that one instance of a loop serves every mix of arrays and scalars.
template <typename D>
class Stream {
 public:
  using T = hn::TFromD<D>;

  HWY_INLINE Stream(const void* const* in, uint32_t repeated, size_t k)
      : data_(static_cast<const T*>(in[k])), mask_((repeated >> k & 1) != 0 ? 0 : SIZE_MAX) {}

  // Must come before Whole. `copies` has room for a vector.
  HWY_INLINE void Spread(T* copies) {
    if (mask_ != 0) return;
    hn::StoreU(hn::Set(D(), *data_), D(), copies);
    data_ = copies;
  }
  HWY_INLINE hn::Vec<D> Whole(size_t i) const { return hn::LoadU(D(), data_ + (i & mask_)); }
  HWY_INLINE hn::Vec<D> Part(size_t i, size_t count) const {
    return mask_ == 0 ? hn::Set(D(), *data_) : LoadFirst(D(), data_ + i, count);
  }

 private:
  const T* data_;
  size_t mask_;
};

// A result as it is stored: a vector as itself, and a mask as bools.
template <typename D, typename Result>
HWY_INLINE auto ToStored(Result result) {
  if constexpr (!std::is_same_v<Result, hn::Mask<D>>) {
    return result;
  } else {
    const hn::RebindToUnsigned<D> bits;
    const auto ones = hn::IfThenElseZero(hn::RebindMask(bits, result), hn::Set(bits, 1));
    if constexpr (sizeof(hn::TFromD<D>) == 1) {
      return ones;
    } else {
      return hn::TruncateTo(hn::Rebind<uint8_t, D>(), ones);
    }
  }
}

// Stores Function's results for the streams, whose vectors have as many lanes as D's.
template <typename D, typename Function, typename... Tags>
HWY_INLINE void MapStreams(void* out, size_t count, Stream<Tags>... streams) {
  using Stored = hn::DFromV<decltype(ToStored<D>(Function()(streams.Whole(0)...)))>;
  auto* to = static_cast<hn::TFromD<Stored>*>(out);
  const size_t lanes = hn::Lanes(D());
  HWY_ALIGN hn::TFromD<D> copies[sizeof...(Tags)][hn::MaxLanes(D())];
  size_t i = 0;
  if (count >= lanes) {
    size_t k = 0;
    (streams.Spread(reinterpret_cast<hn::TFromD<Tags>*>(copies[k++])), ...);
    for (; i + lanes <= count; i += lanes) {
      hn::StoreU(ToStored<D>(Function()(streams.Whole(i)...)), Stored(), to + i);
    }
  }
  if constexpr (hn::MaxLanes(D()) > 1) {
    if (i == count) return;
    const auto rest = ToStored<D>(Function()(streams.Part(i, count - i)...));
    // The next op would have to wait for a masked store to finish before reading a scalar.
    if (count == 1) {
      *to = hn::GetLane(rest);
    } else {
      StoreFirst(rest, Stored(), to + i, count - i);
    }
  }
}

template <typename D, typename Function, int kArity>
HWY_FLATTEN void VectorMap(const void* const* in, uint32_t repeated, void* out, int64_t count) {
  using S = Stream<D>;
  if constexpr (kArity == 1) {
    MapStreams<D, Function>(out, count, S(in, repeated, 0));
  } else if constexpr (kArity == 2) {
    MapStreams<D, Function>(out, count, S(in, repeated, 0), S(in, repeated, 1));
  } else {
    MapStreams<D, Function>(out, count, S(in, repeated, 0), S(in, repeated, 1), S(in, repeated, 2));
  }
}

// Gives an op a loop for each of Types, from a generic lambda of kArity vectors.
template <int kArity, typename... Types, typename Function>
void SetVector(Loops& loops, Function /*function*/, LoopCost cost = LoopCost::kMemoryBound) {
  (loops.Set(kDTypeOf<Types>, cost, VectorMap<hn::ScalableTag<Types>, Function, kArity>), ...);
}

template <int kArity, typename Function>
void SetFloating(Loops& loops, Function function, LoopCost cost = LoopCost::kMemoryBound) {
  SetVector<kArity, float, double>(loops, function, cost);
}

template <int kArity, typename Function>
void SetMath(Loops& loops, Function function) {
  SetFloating<kArity>(loops, function, LoopCost::kVectorMath);
}

// `result`, with exact(x, y) in the lanes that the vector formula does not cover.
template <typename V, typename Mask>
HWY_INLINE V Mended(V result, Mask covered, double (*exact)(double, double), V x, V y) {
  const hn::DFromV<V> d;
  if (hn::AllTrue(d, covered)) return result;
  HWY_ALIGN hn::TFromV<V> results[hn::MaxLanes(d)];
  HWY_ALIGN hn::TFromV<V> flags[hn::MaxLanes(d)];
  HWY_ALIGN hn::TFromV<V> xs[hn::MaxLanes(d)];
  HWY_ALIGN hn::TFromV<V> ys[hn::MaxLanes(d)];
  hn::Store(result, d, results);
  hn::Store(hn::IfThenElseZero(covered, hn::Set(d, 1)), d, flags);
  hn::Store(x, d, xs);
  hn::Store(y, d, ys);
  for (size_t i = 0; i < hn::Lanes(d); ++i) {
    if (flags[i] == 0) results[i] = static_cast<hn::TFromV<V>>(exact(xs[i], ys[i]));
  }
  return hn::Load(d, results);
}

template <typename V>
HWY_INLINE auto IsZero(V x) {
  return hn::Eq(x, hn::Zero(hn::DFromV<V>()));
}
template <typename V>
HWY_INLINE auto IsAboveZero(V x) {
  return hn::Gt(x, hn::Zero(hn::DFromV<V>()));
}
template <typename V>
HWY_INLINE auto IsBelowZero(V x) {
  return hn::Lt(x, hn::Zero(hn::DFromV<V>()));
}

}  // namespace capstan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
