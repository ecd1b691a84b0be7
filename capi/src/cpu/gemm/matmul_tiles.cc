#include "cpu/gemm/matmul_tiles.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/gemm/matmul_tiles.cc"
#include "cpu/simd/simd.h"
#include "cpu/simd/simd_rows.h"

HWY_BEFORE_NAMESPACE();
namespace capstan::cpu::HWY_NAMESPACE {
namespace {

// Sums, a row of b and an element of a must all fit in registers.
constexpr bool kHas32Registers = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64;
constexpr int kMaxVectors = kHas32Registers ? 4 : 2;

// Computes rows [begin, end) of c, kRows at a time. A short last tile repeats a row of a.
template <typename T, int kRows, int kVectors>
HWY_NOINLINE void MultiplyTiles(const Panel<T>& panel, int64_t begin, int64_t end) {
  const hn::ScalableTag<T> d;
  const Panel<T> p = panel;
  const auto last_count = static_cast<size_t>(p.columns - (kVectors - 1) * kLanes<T>);
  for (int64_t row = begin; row < end; row += kRows) {
    const T* a[kRows];
    VectorOf<T> sums[kRows][kVectors];
#pragma GCC unroll 8
    for (int i = 0; i < kRows; ++i) {
      a[i] = p.a + std::min(row + i, end - 1) * p.a_row_stride;
#pragma GCC unroll 4
      for (int j = 0; j < kVectors; ++j) sums[i][j] = hn::Zero(d);
    }
    const T* b = p.b;
    int64_t k = 0;
    const int64_t k_end = p.depth * p.a_column_stride;
    do {
      VectorOf<T> b_row[kVectors];
#pragma GCC unroll 4
      for (int j = 0; j < kVectors; ++j) b_row[j] = hn::LoadU(d, b + j * kLanes<T>);
#pragma GCC unroll 8
      for (int i = 0; i < kRows; ++i) {
        const auto factor = hn::Set(d, a[i][k]);
#pragma GCC unroll 4
        for (int j = 0; j < kVectors; ++j) sums[i][j] = hn::MulAdd(factor, b_row[j], sums[i][j]);
      }
      b += p.b_stride;
      k += p.a_column_stride;
    } while (k != k_end);
#pragma GCC unroll 8
    for (int i = 0; i < kRows; ++i) {
      if (row + i >= end) break;
      T* c = p.c + (row + i) * p.c_stride;
#pragma GCC unroll 4
      for (int j = 0; j < kVectors; ++j, c += kLanes<T>) {
        const auto sum = sums[i][j];
        if (j + 1 < kVectors || last_count == kLanes<T>) {
          hn::StoreU(p.accumulate ? hn::Add(sum, hn::LoadU(d, c)) : sum, d, c);
        } else {
          StoreFirst(p.accumulate ? hn::Add(sum, LoadFirst(d, c, last_count)) : sum, d, c,
                     last_count);
        }
      }
    }
  }
}

template <typename T>
void Multiply(const Panel<T>& p) {
  if (p.vectors == kMaxVectors) {
    if (p.rows <= 2) return MultiplyTiles<T, 2, kMaxVectors>(p, 0, p.rows);
    // Up to two tiles of 4 rows take what tiles of 6 would leave over.
    const int64_t short_tiles = (6 - (p.rows + 1) / 2 * 2 % 6) % 6 / 2;
    const int64_t tall_rows = std::min(p.rows, (p.rows + 1) / 2 * 2 - 4 * short_tiles);
    if (tall_rows > 0) MultiplyTiles<T, 6, kMaxVectors>(p, 0, tall_rows);
    if (tall_rows < p.rows) MultiplyTiles<T, 4, kMaxVectors>(p, tall_rows, p.rows);
  } else if (p.vectors == 1) {
    MultiplyTiles<T, 8, 1>(p, 0, p.rows);
  } else if constexpr (kMaxVectors > 2) {
    MultiplyTiles<T, 8, 2>(p, 0, p.rows);
  }
}

// Transposes a square of kLanes<T>, of which `lines` lines of `length` elements exist.
template <typename T>
HWY_INLINE void TransposeSquare(const T* from, int64_t from_stride, int64_t lines, int64_t length,
                                T* to, int64_t to_stride) {
  const hn::ScalableTag<T> d;
  constexpr int kSide = kLanes<T>;
  VectorOf<T> square[kSide];
#pragma GCC unroll 16
  for (int i = 0; i < kSide; ++i) {
    square[i] = i >= lines        ? hn::Zero(d)
                : length == kSide ? hn::LoadU(d, from + i * from_stride)
                                  : LoadFirst(d, from + i * from_stride, length);
  }
#if HWY_TARGET != HWY_SCALAR
  // Each round moves one bit of the column's number into the row's.
#pragma GCC unroll 4
  for (int round = 0; round < __builtin_ctz(kSide); ++round) {
    VectorOf<T> next[kSide];
#pragma GCC unroll 8
    for (int i = 0; i < kSide; i += 2) {
      next[i / 2] = hn::ConcatEven(d, square[i + 1], square[i]);
      next[(i + kSide) / 2] = hn::ConcatOdd(d, square[i + 1], square[i]);
    }
#pragma GCC unroll 16
    for (int i = 0; i < kSide; ++i) square[i] = next[i];
  }
#endif
#pragma GCC unroll 16
  for (int i = 0; i < kSide; ++i) {
    if (i < length) hn::StoreU(square[i], d, to + i * to_stride);
  }
}

template <typename T>
void Pack(const T* from, int64_t row_stride, int64_t column_stride, int64_t rows, int64_t columns,
          T* to, int64_t width) {
  if (column_stride == 1) {
    for (int64_t i = 0; i < rows; ++i, from += row_stride, to += width) {
      ForEachPart<T>(columns, [&](auto part) HWY_ATTR {
        hn::StoreU(part.Load(from), hn::ScalableTag<T>(), to + part.offset);
      });
    }
    return;
  }
  for (int64_t j = 0; j < columns; j += kLanes<T>) {
    for (int64_t i = 0; i < rows; i += kLanes<T>) {
      TransposeSquare(from + j * column_stride + i, column_stride, columns - j,
                      std::min(kLanes<T>, rows - i), to + i * width + j, width);
    }
  }
}

template <typename T>
T Dot(const T* x, const T* y, int64_t count) {
  const hn::ScalableTag<T> d;
  VectorOf<T> sums[] = {hn::Zero(d), hn::Zero(d), hn::Zero(d), hn::Zero(d)};
  for (; count >= 4 * kLanes<T>; count -= 4 * kLanes<T>) {
    for (auto& sum : sums) {
      sum = hn::MulAdd(hn::LoadU(d, x), hn::LoadU(d, y), sum);
      x += kLanes<T>;
      y += kLanes<T>;
    }
  }
  auto sum = hn::Add(hn::Add(sums[0], sums[1]), hn::Add(sums[2], sums[3]));
  ForEachPart<T>(count,
                 [&](auto part) HWY_ATTR { sum = hn::MulAdd(part.Load(x), part.Load(y), sum); });
  return SumOf(sum);
}

void FloatTiles(TileKernels<float>& kernels) {
  kernels = {kLanes<float>, kMaxVectors, Multiply<float>, Pack<float>, Dot<float>};
}

void DoubleTiles(TileKernels<double>& kernels) {
  kernels = {kLanes<double>, kMaxVectors, Multiply<double>, Pack<double>, Dot<double>};
}

}  // namespace
}  // namespace capstan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace capstan::cpu {

HWY_EXPORT(FloatTiles);
HWY_EXPORT(DoubleTiles);

void GetTileKernels(TileKernels<float>& kernels) { HWY_DYNAMIC_DISPATCH(FloatTiles)(kernels); }
void GetTileKernels(TileKernels<double>& kernels) { HWY_DYNAMIC_DISPATCH(DoubleTiles)(kernels); }

}  // namespace capstan::cpu
#endif
