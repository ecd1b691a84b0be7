// A tile of sums that stays in registers. Include it after cpu/simd/simd.h.

#if defined(CAPSTAN_CPU_SIMD_TILE_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef CAPSTAN_CPU_SIMD_TILE_H_
#undef CAPSTAN_CPU_SIMD_TILE_H_
#else
#define CAPSTAN_CPU_SIMD_TILE_H_
#endif

#include <algorithm>

#include "cpu/simd/simd.h"
#include "cpu/simd/simd_rows.h"

HWY_BEFORE_NAMESPACE();
namespace capstan::cpu::HWY_NAMESPACE {

// Six rows of sums, a row of b and an element of a must all fit in registers.
inline constexpr int kMaxVectors = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64 ? 4 : 2;

// A tile with fewer steps ends before a prefetch could help it.
inline constexpr int64_t kPrefetchedDepth = 128;

template <typename T>
int64_t VectorsFor(int64_t columns) {
  return (columns + kLanes<T> - 1) / kLanes<T>;
}

// How many of `rows` go to tiles of 6. Up to two tiles of 4 take what those would leave over.
inline int64_t RowsOfTallTiles(int64_t rows) {
  const int64_t even = (rows + 1) / 2 * 2;
  return std::clamp<int64_t>(even - (6 - even % 6) % 6 * 2, 0, rows);
}

// Stores or adds the first `count` lanes, which are fewer than all.
template <typename D>
HWY_INLINE void StoreSomeSums([[maybe_unused]] D d, [[maybe_unused]] hn::Vec<D> sums,
                              [[maybe_unused]] hn::TFromD<D>* to, [[maybe_unused]] size_t count,
                              [[maybe_unused]] bool accumulate) {
#if !HWY_MEM_OPS_MIGHT_FAULT
  StoreFirst(accumulate ? hn::Add(sums, LoadFirst(d, to, count)) : sums, d, to, count);
#elif HWY_TARGET != HWY_SCALAR
  if constexpr (constexpr size_t kHalf = hn::MaxLanes(D()) / 2; kHalf > 0) {
    const hn::Half<D> half;
    auto rest = hn::LowerHalf(half, sums);
    if ((count & kHalf) != 0) {
      hn::StoreU(accumulate ? hn::Add(rest, hn::LoadU(half, to)) : rest, half, to);
      rest = hn::UpperHalf(half, sums);
      to += kHalf;
    }
    StoreSomeSums(half, rest, to, count, accumulate);
  }
#endif
}

template <typename T, int kRows, int kVectors>
class Tile {
 public:
  HWY_INLINE Tile() {
#pragma GCC unroll 12
    for (int i = 0; i < kRows; ++i) {
#pragma GCC unroll 12
      for (int j = 0; j < kVectors; ++j) sums_[i][j] = hn::Zero(D());
    }
  }

  // Adds a[i][k] times the vectors at b to each row i. Each kMaxVectors of them are a panel's.
  HWY_INLINE void Add(const T* const (&a)[kRows], int64_t k, const T* b,
                      int64_t panel_stride = kMaxVectors * kLanes<T>) {
    VectorOf<T> b_row[kVectors];
#pragma GCC unroll 12
    for (int j = 0; j < kVectors; ++j)
      b_row[j] = hn::LoadU(D(), b + j / kMaxVectors * panel_stride + j % kMaxVectors * kLanes<T>);
#pragma GCC unroll 12
    for (int i = 0; i < kRows; ++i) {
      const auto factor = hn::Set(D(), a[i][k]);
#pragma GCC unroll 12
      for (int j = 0; j < kVectors; ++j) sums_[i][j] = hn::MulAdd(factor, b_row[j], sums_[i][j]);
    }
  }

  // Calls visit(row, column, sums) for each vector of sums, which it may change.
  template <typename Visit>
  HWY_INLINE void ForEach(const Visit& visit) {
#pragma GCC unroll 12
    for (int i = 0; i < kRows; ++i) {
#pragma GCC unroll 12
      for (int j = 0; j < kVectors; ++j) visit(i, j * kLanes<T>, sums_[i][j]);
    }
  }

  // Fetches where Store will write, which is seldom in the cache.
  template <typename RowAt>
  HWY_INLINE static void Prefetch(int64_t rows, const RowAt& row_at) {
#pragma GCC unroll 12
    for (int i = 0; i < kRows; ++i) {
      if (i >= rows) continue;
#pragma GCC unroll 4
      for (int j = 0; j < kVectors * kLanes<T>; j += 64 / sizeof(T))
        __builtin_prefetch(row_at(i) + j);
    }
  }

  // Stores or adds the first `columns`, which reach into the last vector, of the first `rows`.
  // Row i goes to row_at(i).
  template <typename RowAt>
  HWY_INLINE void Store(int64_t rows, int64_t columns, bool accumulate, const RowAt& row_at) const {
    if (HWY_UNLIKELY(rows < kRows || columns < kVectors * kLanes<T>)) {
      StoreRows(rows, columns - (kVectors - 1) * kLanes<T>, accumulate, row_at);
    } else if (accumulate) {
      StoreRows(kRows, kLanes<T>, true, row_at);
    } else {
      StoreRows(kRows, kLanes<T>, false, row_at);
    }
  }

 private:
  using D = hn::ScalableTag<T>;

  template <typename RowAt>
  HWY_INLINE void StoreRows(int64_t rows, int64_t last_count, bool accumulate,
                            const RowAt& row_at) const {
#pragma GCC unroll 12
    for (int i = 0; i < kRows; ++i) {
      if (i >= rows) continue;
      T* const row = row_at(i);
#pragma GCC unroll 12
      for (int j = 0; j < kVectors; ++j) {
        T* const to = row + j * kLanes<T>;
        const auto sum = sums_[i][j];
        if (j + 1 < kVectors || last_count >= kLanes<T>) {
          hn::StoreU(accumulate ? hn::Add(sum, hn::LoadU(D(), to)) : sum, D(), to);
        } else {
          StoreSomeSums(D(), sum, to, static_cast<size_t>(last_count), accumulate);
        }
      }
    }
  }

  VectorOf<T> sums_[kRows][kVectors];
};

}  // namespace capstan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
