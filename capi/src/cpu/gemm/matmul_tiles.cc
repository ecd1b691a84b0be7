#include "cpu/gemm/matmul_tiles.h"

#include <algorithm>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/gemm/matmul_tiles.cc"
#include "cpu/simd/simd.h"
// The rest need that one first.
#include "cpu/gemm/simd_pack.h"
#include "cpu/simd/simd_rows.h"
#include "cpu/simd/simd_tile.h"

HWY_BEFORE_NAMESPACE();
namespace capstan::cpu::HWY_NAMESPACE {
namespace {

// A tile's sums, a row of b and an element of a fill the registers: 16 for AVX2, and else 32. A
// multiply-add takes four cycles, on two units for x86 and on up to four for Arm, so a tile there
// needs twice the sums to keep them busy.
struct TileSizes {
  int narrow_rows[3];   // In a last panel of one, two or three vectors.
  int wide_vectors[2];  // For a product of one row, and of two.
};
constexpr TileSizes kX86Tiles = {{8, 8, 8}, {8, 4}};
constexpr TileSizes kNeonTiles = {{12, 8, 8}, {12, 8}};
constexpr TileSizes kTiles = HWY_ARCH_ARM_A64 ? kNeonTiles : kX86Tiles;
// All other tiles are a panel wide, and have up to this many rows.
constexpr int kTallRows = 6;
// Rows that go through all the panels together: a whole number of tall tiles and of narrow ones.
constexpr int64_t kGroupRows = 24;

template <typename T>
constexpr int64_t kWidth = kMaxVectors * kLanes<T>;

// The parts of an epilogue that a tile applies in its registers.
template <typename T>
struct Finishing {
  Finishing() = default;
  explicit Finishing(const Epilogue& e)
      : is_wanted(true),
        scale(static_cast<const T*>(e.scale)),
        bias(static_cast<const T*>(e.bias)),
        residual_offset(e.residual_offset / intptr_t{sizeof(T)}),
        low(static_cast<T>(e.low)),
        high(static_cast<T>(e.high)) {}

  bool is_wanted = false;
  const T* scale = nullptr;
  const T* bias = nullptr;
  intptr_t residual_offset = 0;
  T low = 0;
  T high = 0;
};

// NaN passes both. x86's own maximum and minimum let their second operand through.
template <typename V>
HWY_INLINE V AtLeast(V low, V x) {
  if constexpr (HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2) return hn::Max(low, x);
  return hn::IfThenElse(hn::Lt(x, low), low, x);
}

template <typename V>
HWY_INLINE V AtMost(V high, V x) {
  if constexpr (HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2) return hn::Min(high, x);
  return hn::IfThenElse(hn::Gt(x, high), high, x);
}

template <typename T, int kRows, int kVectors>
HWY_INLINE void AddRows(Tile<T, kRows, kVectors>& tile, T* const (&rows)[kRows], int64_t offset) {
  tile.ForEach([&](int i, int64_t j, VectorOf<T>& sum) HWY_ATTR {
    sum = hn::Add(sum, hn::LoadU(hn::ScalableTag<T>(), rows[i] + offset + j));
  });
}

template <typename T, int kRows, int kVectors>
HWY_INLINE void FinishTile(Tile<T, kRows, kVectors>& tile, const Finishing<T>& f,
                           T* const (&c)[kRows], int64_t column) {
  const hn::ScalableTag<T> d;
  using V = VectorOf<T>;
  if (f.scale != nullptr) {
    // As Epilogue::Apply rounds.
    V offsets[kVectors];
#pragma GCC unroll 12
    for (int j = 0; j < kVectors; ++j) {
      offsets[j] =
          f.bias != nullptr ? hn::LoadU(d, f.bias + column + j * kLanes<T>) : hn::Set(d, -T{0});
    }
    tile.ForEach([&](int, int64_t j, V& sum) HWY_ATTR {
      sum = hn::MulAdd(sum, hn::LoadU(d, f.scale + column + j), offsets[j / kLanes<T>]);
    });
  } else if (f.bias != nullptr) {
    tile.ForEach([&](int, int64_t j, V& sum)
                     HWY_ATTR { sum = hn::Add(sum, hn::LoadU(d, f.bias + column + j)); });
  }
  if (f.residual_offset != 0) AddRows(tile, c, f.residual_offset);
  if (f.low > -std::numeric_limits<T>::infinity()) {
    tile.ForEach([&](int, int64_t, V& sum) HWY_ATTR { sum = AtLeast(hn::Set(d, f.low), sum); });
  }
  if (f.high < std::numeric_limits<T>::infinity()) {
    tile.ForEach([&](int, int64_t, V& sum) HWY_ATTR { sum = AtMost(hn::Set(d, f.high), sum); });
  }
}

struct Range {
  int64_t begin;
  int64_t end;
};

// For a tile whose last vector is not full, and which has been spilled to `sums`.
template <typename T>
HWY_NOINLINE void StoreEdge(const T* sums, int64_t stride, int64_t rows, int64_t columns, T* c,
                            int64_t c_stride, bool accumulate) {
  const hn::ScalableTag<T> d;
  for (; rows > 0; --rows, sums += stride, c += c_stride) {
    int64_t j = 0;
    for (; j + kLanes<T> <= columns; j += kLanes<T>) {
      const auto sum = hn::Load(d, sums + j);
      hn::StoreU(accumulate ? hn::Add(sum, hn::LoadU(d, c + j)) : sum, d, c + j);
    }
    StoreSomeSums(d, hn::Load(d, sums + j), c + j, static_cast<size_t>(columns - j), accumulate);
  }
}

// Goes along the columns with each kRows rows. A short last tile repeats a row, and so writes it
// twice alike. A tile whose last vector is not full is left unfinished.
template <typename T, int kRows, int kVectors>
HWY_NOINLINE HWY_FLATTEN void MultiplyTiles(Block<T>& p, const Finishing<T>& finishing, Range rows,
                                            Range columns) {
  const hn::ScalableTag<T> d;
  using V = VectorOf<T>;
  constexpr int64_t kColumns = kVectors * kLanes<T>;
  const int64_t a_step = p.a_column_stride;
  const int64_t b_step = p.b_stride;
  const int64_t panel_stride = p.panel_stride;
  for (int64_t row = rows.begin; row < rows.end; row += kRows) {
    const T* a[kRows];
    if (p.a_has_strips) {
#pragma GCC unroll 12
      for (int i = 0; i < kRows; ++i) {
        const auto at = static_cast<uint64_t>(std::min(row + i, rows.end - 1));
        a[i] = p.a + at / kLanes<T> * p.a_row_stride + at % kLanes<T>;
      }
    } else {
      a[0] = p.a + row * p.a_row_stride;
#pragma GCC unroll 12
      for (int i = 1; i < kRows; ++i) a[i] = a[i - 1] + (row + i < rows.end ? p.a_row_stride : 0);
    }
    for (int64_t column = columns.begin; column < columns.end; column += kColumns) {
      const auto find_c = [&](T*(&c)[kRows]) {
        c[0] = p.c + row * p.c_stride + column;
#pragma GCC unroll 12
        for (int i = 1; i < kRows; ++i) c[i] = c[i - 1] + (row + i < rows.end ? p.c_stride : 0);
      };
      Tile<T, kRows, kVectors> tile;
      if (p.depth >= kPrefetchedDepth) {
        T* c[kRows];
        find_c(c);
        tile.Prefetch(kRows, [&](int i) { return c[i]; });
        if (finishing.residual_offset != 0)
          tile.Prefetch(kRows, [&](int i) { return c[i] + finishing.residual_offset; });
      }
      const T* b = p.b + static_cast<uint64_t>(column) / kWidth<T> * panel_stride;
      int64_t k = 0;
      int64_t steps_left = p.depth;
      do {
        const int64_t steps = p.lookahead.Stretch(steps_left);
        steps_left -= steps;
        const int64_t k_end = k + steps * a_step;
        do {
          tile.Add(a, k, b, panel_stride);
          b += b_step;
          k += a_step;
        } while (k != k_end);
      } while (steps_left != 0);

      T* c[kRows];
      find_c(c);
      if (HWY_UNLIKELY(column + kColumns > columns.end)) {
        HWY_ALIGN T sums[kRows * kColumns];
        tile.ForEach([&](int i, int64_t j, V& sum)
                         HWY_ATTR { hn::Store(sum, d, sums + i * kColumns + j); });
        StoreEdge(sums, kColumns, std::min<int64_t>(kRows, rows.end - row), columns.end - column,
                  c[0], p.c_stride, p.accumulate);
        continue;
      }
      if (p.accumulate) AddRows(tile, c, 0);
      if (finishing.is_wanted) FinishTile(tile, finishing, c, column);
      tile.ForEach([&](int i, int64_t j, V& sum) HWY_ATTR { hn::StoreU(sum, d, c[i] + j); });
    }
  }
}

// One or two rows take several whole panels at once, to have enough sums. Returns where they end.
template <typename T, int kRows>
int64_t MultiplyWideTiles(Block<T>& p, const Finishing<T>& finishing, int64_t columns) {
  constexpr int kVectors = kTiles.wide_vectors[kRows - 1];
  const int64_t end = columns - columns % (kVectors * kLanes<T>);
  MultiplyTiles<T, kRows, kVectors>(p, finishing, {0, kRows}, {0, end});
  return end;
}

// Tiles of 6, 5 and 4 rows make up any number above 7 exactly.
template <typename T>
void MultiplyPanels(Block<T>& p, const Finishing<T>& finishing, Range rows, int64_t columns) {
  if (p.rows <= 2) {
    const int64_t done = p.rows == 1 ? MultiplyWideTiles<T, 1>(p, finishing, columns)
                                     : MultiplyWideTiles<T, 2>(p, finishing, columns);
    if (done < columns) MultiplyTiles<T, 2, kMaxVectors>(p, finishing, rows, {done, columns});
    return;
  }
  const int64_t count = rows.end - rows.begin;
  const int64_t tiles = (count + kTallRows - 1) / kTallRows;
  const int64_t sixes = std::max<int64_t>(count - 5 * tiles, 0);
  const int64_t fives = std::max<int64_t>(count - 4 * tiles - 2 * sixes, 0);
  const int64_t first = rows.begin + 6 * sixes;
  const int64_t second = first + 5 * fives;
  if (sixes > 0) MultiplyTiles<T, 6, kMaxVectors>(p, finishing, {rows.begin, first}, {0, columns});
  if (fives > 0) MultiplyTiles<T, 5, kMaxVectors>(p, finishing, {first, second}, {0, columns});
  if (second < rows.end)
    MultiplyTiles<T, 4, kMaxVectors>(p, finishing, {second, rows.end}, {0, columns});
}

template <typename T>
void MultiplyNarrowPanel(Block<T>& p, const Finishing<T>& finishing, Range rows, Range columns) {
  const int64_t vectors = VectorsFor<T>(columns.end - columns.begin);
  if (vectors == 1) return MultiplyTiles<T, kTiles.narrow_rows[0], 1>(p, finishing, rows, columns);
  if constexpr (kMaxVectors > 2) {
    if (vectors == 2)
      return MultiplyTiles<T, kTiles.narrow_rows[1], 2>(p, finishing, rows, columns);
    MultiplyTiles<T, kTiles.narrow_rows[2], 3>(p, finishing, rows, columns);
  }
}

template <typename T>
void MultiplyBlock(Block<T>& p) {
  const int64_t whole = p.columns - p.columns % kWidth<T>;
  const int64_t wide = VectorsFor<T>(p.columns) % kMaxVectors == 0 ? p.columns : whole;
  const Finishing<T> finishing = p.epilogue ? Finishing<T>(p.epilogue) : Finishing<T>();
  // The columns that tiles finish, but for the activation.
  const int64_t finished = !p.epilogue || p.columns % kLanes<T> == 0 ? p.columns : whole;
  const Epilogue activation = {.dtype = p.epilogue.dtype, .activation = p.epilogue.activation};
  const bool activates = p.epilogue && activation.activation != nullptr && finished > 0;

  p.lookahead.SpreadOver((p.rows + kTallRows - 1) / kTallRows *
                         ((p.columns + kWidth<T> - 1) / kWidth<T>)*p.depth);
  const bool is_one_pass = (wide == 0 || wide == p.columns) && finished == p.columns && !activates;
  for (Range rows = {0, 0}; rows.end < p.rows;) {
    const bool is_last = is_one_pass || p.rows - rows.end < 2 * kGroupRows;
    rows = {rows.end, is_last ? p.rows : rows.end + kGroupRows};
    if (wide > 0) MultiplyPanels(p, finishing, rows, wide);
    if (wide < p.columns) MultiplyNarrowPanel(p, finishing, rows, {wide, p.columns});
    T* const c = p.c + rows.begin * p.c_stride;
    const int64_t count = rows.end - rows.begin;
    if (activates) activation.Apply(c, count, finished, p.c_stride);
    if (finished < p.columns)
      p.epilogue.From(finished).Apply(c + finished, count, p.columns - finished, p.c_stride);
  }
}

void FloatTiles(TileKernels<float>& kernels) {
  kernels = {kLanes<float>, kMaxVectors, MultiplyBlock<float>, PackPanels<float>};
}

void DoubleTiles(TileKernels<double>& kernels) {
  kernels = {kLanes<double>, kMaxVectors, MultiplyBlock<double>, PackPanels<double>};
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
