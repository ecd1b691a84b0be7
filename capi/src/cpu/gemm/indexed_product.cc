#include "cpu/gemm/indexed_product.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/gemm/indexed_product.cc"
#include "cpu/simd/simd.h"
#include "cpu/simd/simd_tile.h"

HWY_BEFORE_NAMESPACE();
namespace capstan::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kPanelColumns = kMaxVectors * kLanes<float>;

// Computes columns [begin, end) of `rows`. A short last tile repeats a row.
template <int kRows, int kVectors>
HWY_NOINLINE void MultiplyIndexedTiles(const IndexedProduct& p, OffsetList rows, int64_t begin,
                                       int64_t end) {
  const Offsets gap = p.step_gap;
  int64_t depth = 0;
  for (const StepRun& run : p.steps) depth += run.count;
  for (int64_t first = 0; first < std::ssize(rows); first += kRows) {
    const Offsets* const row = &rows[first];
    const int64_t count = std::ssize(rows) - first;
    const float* a[kRows];
#pragma GCC unroll 8
    for (int i = 0; i < kRows; ++i) a[i] = p.image + row[std::min<int64_t>(i, count - 1)].image;
    for (int64_t column = begin; column < end; column += kPanelColumns) {
      const float* const b = p.b + column / kPanelColumns * p.panel_stride;
      float* const c = p.c + column;
      const auto row_at = [=](int i) { return c + row[i].other; };
      Tile<float, kRows, kVectors> tile;
      if (depth >= kPrefetchedDepth) tile.Prefetch(count, row_at);
      for (const StepRun& run : p.steps) {
        int64_t k = run.first.image;
        const float* b_row = b + run.first.other;
        int64_t left = run.count;
        do {
          tile.Add(a, k, b_row);
          k += gap.image;
          b_row += gap.other;
        } while (--left != 0);
      }
      tile.Store(count, end - column, p.accumulate, row_at);
    }
  }
}

void MultiplyIndexedPanels(const IndexedProduct& p) {
  // The vectors of a last panel that is narrower than the others.
  const int64_t narrow = VectorsFor<float>(p.columns) % kMaxVectors;
  const int64_t wide = narrow == 0 ? p.columns : p.columns / kPanelColumns * kPanelColumns;
  if (wide > 0) {
    const int64_t tall = RowsOfTallTiles(std::ssize(p.rows));
    MultiplyIndexedTiles<6, kMaxVectors>(p, p.rows.first(tall), 0, wide);
    MultiplyIndexedTiles<4, kMaxVectors>(p, p.rows.subspan(tall), 0, wide);
  }
  if (narrow == 1) MultiplyIndexedTiles<8, 1>(p, p.rows, wide, p.columns);
  if constexpr (kMaxVectors == 4) {
    if (narrow == 2) MultiplyIndexedTiles<6, 2>(p, p.rows, wide, p.columns);
    if (narrow == 3) MultiplyIndexedTiles<6, 3>(p, p.rows, wide, p.columns);
  }
}

}  // namespace
}  // namespace capstan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace capstan::cpu {

HWY_EXPORT(MultiplyIndexedPanels);

void MultiplyIndexed(const IndexedProduct& product) {
  HWY_DYNAMIC_DISPATCH(MultiplyIndexedPanels)(product);
}

}  // namespace capstan::cpu
#endif
