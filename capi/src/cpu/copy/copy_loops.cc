#include "cpu/copy/copy_loops.h"

#include <algorithm>
#include <cstring>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/copy/copy_loops.cc"
#include "cpu/simd/simd.h"

HWY_BEFORE_NAMESPACE();
namespace capstan::cpu::HWY_NAMESPACE {
namespace {

template <int64_t kBytes>
[[gnu::noinline]] void CopyOneByOne(const char* from, char* to, CopyAxis rows, CopyAxis columns) {
  if (columns.size < 8 && rows.size > columns.size) std::swap(rows, columns);
  for (int64_t r = 0; r < rows.size; ++r, from += rows.from, to += rows.to) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < columns.size; ++i) {
      std::memcpy(to + i * columns.to, from + i * columns.from, kBytes);
    }
  }
}

// A square with a vector for an edge. Each round of unzipping rotates the bits of an element's
// position by one, so after log2(edge) rounds its row and its column have changed places.
template <typename D>
HWY_INLINE void TransposeSquare(D d, const char* from, int64_t from_stride, char* to,
                                int64_t to_stride) {
  using T = hn::TFromD<D>;
  constexpr int64_t kEdge = hn::MaxLanes(D());
  hn::Vec<D> rows[kEdge];
#pragma GCC unroll 16
  for (int64_t i = 0; i < kEdge; ++i)
    rows[i] = hn::LoadU(d, reinterpret_cast<const T*>(from + i * from_stride));
#if HWY_TARGET != HWY_SCALAR
#pragma GCC unroll 4
  for (int64_t reach = 1; reach < kEdge; reach *= 2) {
    hn::Vec<D> next[kEdge];
#pragma GCC unroll 8
    for (int64_t i = 0; i < kEdge / 2; ++i) {
      next[i] = hn::ConcatEven(d, rows[2 * i + 1], rows[2 * i]);
      next[i + kEdge / 2] = hn::ConcatOdd(d, rows[2 * i + 1], rows[2 * i]);
    }
#pragma GCC unroll 16
    for (int64_t i = 0; i < kEdge; ++i) rows[i] = next[i];
  }
#endif
#pragma GCC unroll 16
  for (int64_t i = 0; i < kEdge; ++i)
    hn::StoreU(rows[i], d, reinterpret_cast<T*>(to + i * to_stride));
}

template <int64_t kBytes>
void Transpose(const char* from, char* to, CopyAxis rows, CopyAxis columns) {
  const hn::CappedTag<hwy::UnsignedFromSize<kBytes>, 16> d;
  constexpr int64_t kEdge = hn::MaxLanes(d);
  if (rows.size < kEdge || columns.size < kEdge)
    return CopyOneByOne<kBytes>(from, to, rows, columns);
  // The last square of each axis overlaps the one before it.
  for (int64_t row = 0; row < rows.size; row += kEdge) {
    const int64_t r = std::min(row, rows.size - kEdge);
    for (int64_t column = 0; column < columns.size; column += kEdge) {
      const int64_t i = std::min(column, columns.size - kEdge);
      TransposeSquare(d, from + r * kBytes + i * columns.from, columns.from,
                      to + r * rows.to + i * kBytes, rows.to);
    }
  }
}

template <int64_t kBytes>
void CopyBlockOf(const char* from, char* to, CopyAxis rows, CopyAxis columns) {
  const bool packed = columns.to == kBytes && columns.size * kBytes >= 16;
  if (packed && columns.from == kBytes) {
    for (int64_t r = 0; r < rows.size; ++r, from += rows.from, to += rows.to) {
      std::memcpy(to, from, columns.size * kBytes);
    }
  } else if (packed && columns.from == 0) {
    for (int64_t r = 0; r < rows.size; ++r, from += rows.from, to += rows.to) {
      char value[kBytes];
      std::memcpy(value, from, kBytes);
      for (int64_t i = 0; i < columns.size; ++i) std::memcpy(to + i * kBytes, value, kBytes);
    }
  } else if (packed && columns.from == -kBytes) {
    for (int64_t r = 0; r < rows.size; ++r, from += rows.from, to += rows.to) {
      for (int64_t i = 0; i < columns.size; ++i)
        std::memcpy(to + i * kBytes, from - i * kBytes, kBytes);
    }
  } else {
    if constexpr (kBytes <= 8) {
      if (packed && rows.from == kBytes) return Transpose<kBytes>(from, to, rows, columns);
    }
    CopyOneByOne<kBytes>(from, to, rows, columns);
  }
}

}  // namespace

void CopyAnyBlock(int64_t element_bytes, const char* from, char* to, CopyAxis rows,
                  CopyAxis columns) {
  static constexpr decltype(&CopyBlockOf<1>) kLoops[] = {
      CopyBlockOf<1>, CopyBlockOf<2>,  CopyBlockOf<4>,
      CopyBlockOf<8>, CopyBlockOf<16>, CopyBlockOf<kMaxElementBytes>};
  kLoops[__builtin_ctzll(element_bytes)](from, to, rows, columns);
}

}  // namespace capstan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace capstan::cpu {

HWY_EXPORT(CopyAnyBlock);

void CopyBlock(int64_t element_bytes, const char* from, char* to, CopyAxis rows, CopyAxis columns) {
  HWY_DYNAMIC_DISPATCH(CopyAnyBlock)(element_bytes, from, to, rows, columns);
}

}  // namespace capstan::cpu
#endif
