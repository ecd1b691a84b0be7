#include "cpu/gemm/matmul_tiles.h"

#include <algorithm>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/gemm/matmul_tiles.cc"
#include "cpu/simd/simd.h"
#include "cpu/simd/simd_rows.h"
#include "cpu/simd/simd_tile.h"

HWY_BEFORE_NAMESPACE();
namespace capstan::cpu::HWY_NAMESPACE {
namespace {

// Computes rows [begin, end) of c, kRows at a time. A short last tile repeats a row of a.
template <typename T, int kRows, int kVectors>
HWY_NOINLINE void MultiplyTiles(const Panel<T>& panel, int64_t begin, int64_t end) {
  const Panel<T> p = panel;
  for (int64_t row = begin; row < end; row += kRows) {
    const T* a[kRows] = {p.a + row * p.a_row_stride};
#pragma GCC unroll 8
    for (int i = 1; i < kRows; ++i) a[i] = a[i - 1] + (row + i < end ? p.a_row_stride : 0);
    const auto row_at = [&](int i) { return p.c + (row + i) * p.c_stride; };
    Tile<T, kRows, kVectors> tile;
    if (p.depth >= kPrefetchedDepth) tile.Prefetch(end - row, row_at);
    const T* b = p.b;
    int64_t k = 0;
    const int64_t k_end = p.depth * p.a_column_stride;
    do {
      tile.Add(a, k, b);
      b += p.b_stride;
      k += p.a_column_stride;
    } while (k != k_end);
    tile.Store(end - row, p.columns, p.accumulate, row_at);
  }
}

template <typename T>
void Multiply(const Panel<T>& p) {
  const int64_t vectors = VectorsFor<T>(p.columns);
  if (vectors == kMaxVectors) {
    if (p.rows <= 2) return MultiplyTiles<T, 2, kMaxVectors>(p, 0, p.rows);
    const int64_t tall_rows = RowsOfTallTiles(p.rows);
    if (tall_rows > 0) MultiplyTiles<T, 6, kMaxVectors>(p, 0, tall_rows);
    if (tall_rows < p.rows) MultiplyTiles<T, 4, kMaxVectors>(p, tall_rows, p.rows);
  } else if (vectors == 1) {
    MultiplyTiles<T, 8, 1>(p, 0, p.rows);
  } else if constexpr (kMaxVectors > 2) {
    (vectors == 2 ? MultiplyTiles<T, 8, 2> : MultiplyTiles<T, 8, 3>)(p, 0, p.rows);
  }
}

// Adds kSteps rows of b, from row k on, to the sums of each row of a.
template <typename T, int kRows, int kSteps>
HWY_INLINE void AddSteps(const Panel<T>& p, int64_t k, T* sums) {
  const hn::ScalableTag<T> d;
  VectorOf<T> factors[kRows][kSteps];
#pragma GCC unroll 16
  for (int i = 0; i < kRows * kSteps; ++i) {
    factors[i / kSteps][i % kSteps] =
        hn::Set(d, p.a[i / kSteps * p.a_row_stride + (k + i % kSteps) * p.a_column_stride]);
  }
  const T* const b = p.b + k * p.b_stride;
  ForEachPart<T>(p.columns, [&](auto part) HWY_ATTR {
    VectorOf<T> b_column[kSteps];
#pragma GCC unroll 8
    for (int j = 0; j < kSteps; ++j) b_column[j] = part.Load(b + j * p.b_stride);
#pragma GCC unroll 4
    for (int i = 0; i < kRows; ++i) {
      T* const at = sums + part.offset * kRows + i * kLanes<T>;
      auto sum = hn::LoadU(d, at);
#pragma GCC unroll 8
      for (int j = 0; j < kSteps; ++j) sum = hn::MulAdd(factors[i][j], b_column[j], sum);
      hn::StoreU(sum, d, at);
    }
  });
}

template <typename T, int kRows, int kSteps>
HWY_NOINLINE void StreamRows(const Panel<T>& panel, T* sums) {
  const Panel<T> p = panel;
  int64_t k = 0;
  for (; k + kSteps <= p.depth; k += kSteps) AddSteps<T, kRows, kSteps>(p, k, sums);
  for (; k < p.depth; ++k) AddSteps<T, kRows, 1>(p, k, sums);
}

template <typename T>
void Stream(const Panel<T>& p, T* sums) {
  // The factors of a's rows for one pass over the sums stay in 16 registers.
  constexpr void (*kByRows[kMostStreamedRows])(const Panel<T>&, T*) = {
      StreamRows<T, 1, 8>, StreamRows<T, 2, 4>, StreamRows<T, 3, 3>, StreamRows<T, 4, 3>};
  std::fill_n(sums, p.rows * VectorsFor<T>(p.columns) * kLanes<T>, T{0});
  kByRows[p.rows - 1](p, sums);
  for (int64_t i = 0; i < p.rows; ++i) {
    T* const c = p.c + i * p.c_stride;
    ForEachPart<T>(p.columns, [&](auto part) HWY_ATTR {
      const auto sum = hn::LoadU(hn::ScalableTag<T>(), sums + part.offset * p.rows + i * kLanes<T>);
      part.Store(p.accumulate ? hn::Add(sum, part.Load(c)) : sum, c);
    });
  }
}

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
  const hn::ScalableTag<T> d;
  for (; at + kSide<T> <= length; at += kSide<T>) {
    VectorOf<T> square[kSide<T>];
#pragma GCC unroll 4
    for (int i = 0; i < kSide<T>; ++i) square[i] = LoadSides(d, lines + i, at);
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
    for (int i = 0; i < kSide<T>; ++i) hn::StoreU(square[i], d, to + (at + i) * to_stride);
  }
#endif
  for (; at < length; ++at) {
    for (int i = 0; i < kLanes<T>; ++i) to[at * to_stride + i] = lines[i][at];
  }
}

template <typename T>
void Pack(const T* from, int64_t row_stride, int64_t column_stride, int64_t rows, int64_t columns,
          T* to, int64_t width, int64_t panel_stride) {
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
  // Row by row, since a column is slow to fetch.
  for (int64_t i = 0; i < rows; ++i, from += row_stride, to += width) {
    T* panel = to;
    for (int64_t j = 0; j < full; j += kFullWidth, panel += panel_stride) {
#pragma GCC unroll 4
      for (int k = 0; k < kFullWidth; k += kLanes<T>)
        hn::StoreU(hn::LoadU(d, from + j + k), d, panel + k);
    }
    int64_t j = full;
    for (; j + kLanes<T> <= columns; j += kLanes<T>, panel += kLanes<T>)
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
  kernels = {kLanes<float>, kMaxVectors, Multiply<float>, Stream<float>, Pack<float>, Dot<float>};
}

void DoubleTiles(TileKernels<double>& kernels) {
  kernels = {kLanes<double>, kMaxVectors,  Multiply<double>,
             Stream<double>, Pack<double>, Dot<double>};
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
