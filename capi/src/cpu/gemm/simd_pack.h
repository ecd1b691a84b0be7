// Copies matrices into the panels that tiles read. Include it after cpu/simd/simd.h.

#if defined(CAPSTAN_CPU_GEMM_SIMD_PACK_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef CAPSTAN_CPU_GEMM_SIMD_PACK_H_
#undef CAPSTAN_CPU_GEMM_SIMD_PACK_H_
#else
#define CAPSTAN_CPU_GEMM_SIMD_PACK_H_
#endif

#include <algorithm>
#include <cstring>

#include "cpu/simd/simd.h"
#include "cpu/simd/simd_rows.h"
#include "cpu/simd/simd_tile.h"

HWY_BEFORE_NAMESPACE();
namespace capstan::cpu::HWY_NAMESPACE {

// The elements in 128 bits, within which shuffles are cheap.
template <typename T>
constexpr int kSide = std::min<int>(kLanes<T>, 16 / sizeof(T));

#if HWY_TARGET != HWY_SCALAR
// A vector of kSide elements, from `at` on, of every kSide-th line.
template <typename D, typename T>
HWY_INLINE hn::Vec<D> LoadSides(D d, const T* const* lines, int64_t at) {
  if constexpr (constexpr int kHalf = hn::MaxLanes(D()) / 2; kHalf < kSide<T>) {
    return hn::LoadU(d, lines[0] + at);
  } else {
    const hn::Half<D> half;
    return hn::Combine(d, LoadSides(half, lines + kHalf, at), LoadSides(half, lines, at));
  }
}

// Transposes kSquares times kSide elements of each line. Reading them all first uses up a cache
// line before the lines that compete with it for a set push it out.
template <int kSquares, typename T>
HWY_INLINE void TransposeSquares(const T* const* lines, int64_t at, T* to, int64_t to_stride) {
  const hn::ScalableTag<T> d;
  VectorOf<T> squares[kSquares][kSide<T>];
#pragma GCC unroll 4
  for (int i = 0; i < kSide<T>; ++i) {
#pragma GCC unroll 4
    for (int j = 0; j < kSquares; ++j) squares[j][i] = LoadSides(d, lines + i, at + j * kSide<T>);
  }
  to += at * to_stride;
#pragma GCC unroll 4
  for (auto& square : squares) {
    // Each round moves one bit of the column's number into the row's.
#pragma GCC unroll 2
    for (int round = 0; round < kSide<T> / 2; ++round) {
      VectorOf<T> next[kSide<T>];
#pragma GCC unroll 2
      for (int i = 0; i < kSide<T> / 2; ++i) {
        next[2 * i] = hn::InterleaveLower(d, square[i], square[i + kSide<T> / 2]);
        next[2 * i + 1] = hn::InterleaveUpper(d, square[i], square[i + kSide<T> / 2]);
      }
#pragma GCC unroll 4
      for (int i = 0; i < kSide<T>; ++i) square[i] = next[i];
    }
#pragma GCC unroll 4
    for (int i = 0; i < kSide<T>; ++i, to += to_stride) hn::StoreU(square[i], d, to);
  }
}
#endif

// Makes kLanes<T> lines the columns of `to`. Those after the first `count` repeat the last.
template <typename T>
void TransposeLines(const T* from, int64_t from_stride, int64_t count, int64_t length, T* to,
                    int64_t to_stride) {
  const T* lines[kLanes<T>];
  for (int i = 0; i < kLanes<T>; ++i)
    lines[i] = from + std::min<int64_t>(i, count - 1) * from_stride;
  int64_t at = 0;
#if HWY_TARGET != HWY_SCALAR
  for (; at + kLanes<T> <= length; at += kLanes<T>)
    TransposeSquares<kLanes<T> / kSide<T>>(lines, at, to, to_stride);
  for (; at + kSide<T> <= length; at += kSide<T>) TransposeSquares<1>(lines, at, to, to_stride);
#endif
  for (; at < length; ++at) {
    for (int i = 0; i < kLanes<T>; ++i) to[at * to_stride + i] = lines[i][at];
  }
}

template <typename T>
void PackPanels(const T* from, int64_t row_stride, int64_t column_stride, int64_t rows,
                int64_t columns, T* to, int64_t width, int64_t panel_stride) {
  if (column_stride != 1) {
    for (int64_t j = 0; j < columns; j += kLanes<T>) {
      TransposeLines(from + j * column_stride, column_stride, columns - j, rows,
                     to + j / width * panel_stride + j % width, width);
    }
    return;
  }
  const hn::ScalableTag<T> d;
  constexpr int64_t kFullWidth = kMaxVectors * kLanes<T>;
  const int64_t full = width == kFullWidth ? columns / kFullWidth * kFullWidth : 0;
  const int64_t vector_stride = width == kLanes<T> ? panel_stride : kLanes<T>;
  // Row by row, since a column is slow to fetch.
  for (int64_t i = 0; i < rows; ++i, from += row_stride, to += width) {
    T* panel = to;
    for (int64_t j = 0; j < full; j += kFullWidth, panel += panel_stride) {
#pragma GCC unroll 4
      for (int k = 0; k < kFullWidth; k += kLanes<T>)
        hn::StoreU(hn::LoadU(d, from + j + k), d, panel + k);
    }
    int64_t j = full;
    for (; j + kLanes<T> <= columns; j += kLanes<T>, panel += vector_stride)
      hn::StoreU(hn::LoadU(d, from + j), d, panel);
    if (j == columns) continue;
    // In pieces of fixed sizes, since a partial load is slow without masks.
    hn::StoreU(hn::Zero(d), d, panel);
#pragma GCC unroll 4
    for (int piece = kLanes<T> / 2; piece > 0; piece /= 2) {
      if (columns - j < piece) continue;
      std::memcpy(panel, from + j, piece * sizeof(T));
      j += piece;
      panel += piece;
    }
  }
}

}  // namespace capstan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
