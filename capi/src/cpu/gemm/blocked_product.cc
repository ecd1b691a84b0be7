#include "cpu/gemm/blocked_product.h"

#include <algorithm>
#include <optional>

#include "core/allocator.h"
#include "cpu/threads/parallel.h"
#include "platform/caches.h"

namespace capstan::cpu {
namespace {

// Each band of rows reads b anew. Its a and c should stay in the last cache between the blocks.
constexpr int64_t kMostRowsOfBand = 1056;
// Up to this many rows of a do not repay a copy of a b that fits the cache.
constexpr int64_t kMostUnpackedRows = 48;
// So few rows have too little arithmetic to hide a wait behind.
constexpr int64_t kMostWaitingRows = 12;
// A transposed a that spans less stays in the first-level cache as it lies.
constexpr int64_t kMostUncopiedBytes = 32 << 10;
// Rows that lie a multiple of this apart compete for a few cache sets.
constexpr int64_t kConflictBytes = 2048;
// In cycles. A product reads little for its work, so it repays a second thread early.
constexpr double kSmallestSplit = kParallelThreshold / 2.0;
// A thread's share is cut into cells of at least this many cycles, for others to take over.
constexpr double kSmallestCell = 1 << 16;
// Threads end unevenly, which costs about this much of a cell.
constexpr double kUnevenness = 0.12;

// The block, the next one, and the rows of a and c that pass them share the cache.
int64_t BlockBytes() { return SecondLevelCacheBytes() * 5 / 16; }
// With few rows, packing is a large part of the work. It is quicker while a block, its source and
// the next one's all fit the cache, although they lie in few of its sets.
constexpr int64_t kMostRowsOfSmallBlocks = 288;
int64_t SmallBlockBytes() { return std::max<int64_t>(SecondLevelCacheBytes() / 8, 80 << 10); }

template <typename T>
bool LiesLikePanels(const MatrixView& b, const TileKernels<T>& kernels) {
  return b.column_stride == 1 && b.row_stride <= 2 * kernels.width();
}

// Multiplies a block whose b is the matrix itself. If its rows end within a vector, their last
// panel is copied to `spare` first.
template <typename T>
void MultiplyInPlace(const TileKernels<T>& kernels, Block<T>& block, T* spare) {
  const int64_t width = kernels.width();
  block.panel_stride = width;
  if ((block.columns & (kernels.lanes - 1)) == 0) return kernels.multiply(block);
  Block<T> last = block;
  block.columns &= -width;
  if (block.columns > 0) {
    kernels.multiply(block);
    last.lookahead = {};
  }
  last.columns -= block.columns;
  kernels.pack(last.b + block.columns, last.b_stride, 1, last.depth, last.columns, spare, width, 0);
  last.b = spare;
  last.b_stride = width;
  last.c += block.columns;
  last.epilogue = last.epilogue.From(block.columns);
  kernels.multiply(last);
}

}  // namespace

template <typename T>
BlockedProduct<T>::BlockedProduct(const MatrixProduct& product, const Panels& panels)
    : p_(product), panels_(panels) {
  GetTileKernels(kernels_);
}

template <typename T>
bool BlockedProduct<T>::NeedsNoPanels(const MatrixProduct& product) {
  TileKernels<T> kernels;
  GetTileKernels(kernels);
  return LiesLikePanels(product.b, kernels) && product.columns % kernels.lanes == 0;
}

template <typename T>
bool BlockedProduct<T>::ReadsInPlace(int64_t rows) const {
  return LiesLikePanels(p_.b, kernels_) ||
         (p_.b.column_stride == 1 && rows <= kMostUnpackedRows &&
          p_.depth * p_.b.row_stride * int64_t{sizeof(T)} <= SecondLevelCacheBytes() * 3 / 4);
}

template <typename T>
bool BlockedProduct<T>::CopiesA(int64_t columns) const {
  const int64_t stride = p_.a.column_stride * int64_t{sizeof(T)};
  return p_.a.column_stride != 1 && p_.rows > 1 && p_.depth * stride > kMostUncopiedBytes &&
         columns >= (stride % kConflictBytes == 0 ? 2 : 12) * kernels_.lanes;
}

// Two vector multiply-adds take a cycle. Getting a vector of b ready costs as much as a few rows.
template <typename T>
double BlockedProduct<T>::CyclesFor(int64_t rows, int64_t columns) const {
  constexpr double kCyclesToBegin = 200;
  double rows_for_b = p_.b.column_stride == 1 ? 8 : 16;
  if (panels_.data != nullptr || ReadsInPlace(rows)) rows_for_b = 2;
  const double cycles_for_a = CopiesA(columns) ? 0.3 : 0.08;
  const auto height = static_cast<double>(rows);
  const auto vectors = static_cast<double>(CeilDivide(columns, kernels_.lanes));
  return kCyclesToBegin + static_cast<double>(p_.depth) *
                              (vectors * (height + rows_for_b) / 2 + height * cycles_for_a);
}

// Each band gets b ready anew, and each piece a, while small cells let the threads end together.
template <typename T>
typename BlockedProduct<T>::Grid BlockedProduct<T>::GridFor(int64_t threads) const {
  const int64_t width = kernels_.width();
  const int64_t panels = CeilDivide(p_.columns, width);
  const int64_t most_bands = CeilDivide(p_.rows, kNarrowTileRows);
  Grid best = {1, 1};
  double least = CyclesFor(p_.rows, p_.columns);
  const double most_cells = std::max(least / static_cast<double>(threads) / kSmallestCell, 1.);
  for (const int64_t per_thread : {1, 2, 3, 4, 6, 8}) {
    if (static_cast<double>(per_thread) > most_cells) break;
    const int64_t cells = per_thread * threads;
    for (int64_t pieces = 1; pieces <= std::min(cells, panels); ++pieces) {
      if (cells % pieces != 0 && pieces != panels) continue;
      const int64_t bands = std::min(cells / pieces, most_bands);
      const int64_t rows = CeilDivide(p_.rows, bands);
      const int64_t columns = std::min(p_.columns, CeilDivide(panels, pieces) * width);
      double cell = CyclesFor(rows, columns);
      // The ops before and after share out rows, so here a and c move between cores.
      if (bands < threads) cell += 0.1 * static_cast<double>(rows * (p_.depth + columns));
      // A weight without panels has probably just been stepped, and lies in other cores' caches.
      if (p_.b.derived != nullptr && panels_.data == nullptr)
        cell += 0.5 * static_cast<double>(p_.depth * columns);
      const double cycles = cell * (static_cast<double>(per_thread) + kUnevenness);
      if (cycles >= least) continue;
      least = cycles;
      best = {bands, pieces};
    }
  }
  return best;
}

template <typename T>
Lookahead BlockedProduct<T>::LookaheadAt(int64_t k, int64_t column, int64_t depth,
                                         int64_t columns) const {
  depth = std::min(depth, p_.depth - k);
  columns = std::min(columns, p_.columns - column);
  if (columns <= 0) return {};
  constexpr int64_t kSize = sizeof(T);
  if (panels_.data == nullptr) {
    const T* const first = ElementAt<T>(p_.b, k, column);
    if (p_.b.column_stride == 1) return {first, depth, columns * kSize, p_.b.row_stride * kSize};
    return {first, columns, depth * kSize, p_.b.column_stride * kSize};
  }
  const int64_t width = kernels_.width();
  return {static_cast<const T*>(panels_.data) + column / width * panels_.panel_stride +
              k * panels_.row_stride,
          CeilDivide(columns, width), depth * panels_.row_stride * kSize,
          panels_.panel_stride * kSize};
}

template <typename T>
void BlockedProduct<T>::RunBand(const MatrixProduct& band, int64_t first_column,
                                int64_t end_column) const {
  constexpr int64_t kSize = sizeof(T);
  const int64_t width = kernels_.width();
  const int64_t all_columns = end_column - first_column;
  const int64_t depth = BlockDepth<T>(p_);
  const bool is_packed = panels_.data != nullptr;
  const bool reads_in_place = !is_packed && ReadsInPlace(band.rows);
  const bool has_small_blocks = !is_packed && !reads_in_place && p_.b.column_stride == 1 &&
                                band.rows <= kMostRowsOfSmallBlocks;
  const int64_t most_columns =
      (has_small_blocks ? SmallBlockBytes() : BlockBytes()) / (depth * kSize);
  const int64_t columns =
      all_columns <= most_columns
          ? all_columns
          : EvenShare(all_columns, std::max(most_columns & -width, width), width);
  // What fits the cache is probably there, but for a weight: the other weights have pushed it out.
  const bool looks_ahead = band.rows > kMostWaitingRows &&
                           p_.depth * p_.columns * kSize >
                               (p_.b.derived != nullptr ? BlockBytes() : SecondLevelCacheBytes());
  const int64_t panel_stride = (depth | 1) * width;
  int64_t b_size = 0;
  if (!is_packed && !reads_in_place) b_size = CeilDivide(columns, width) * panel_stride;
  if (reads_in_place && (all_columns & (kernels_.lanes - 1)) != 0) b_size = panel_stride;
  constexpr int64_t kLine = kCacheLineBytes / kSize;
  const int64_t strip_stride =
      CopiesA(all_columns) ? (CeilDivide(depth * kernels_.lanes, kLine) | 1) * kLine : 0;
  const int64_t a_size =
      strip_stride > 0 ? CeilDivide(band.rows, kernels_.lanes) * strip_stride : 0;
  std::optional<Scratch<T>> scratch;
  if (b_size + a_size > 0) scratch.emplace(b_size + a_size);
  T* const own_panels = scratch ? scratch->data() : nullptr;

  for (int64_t k = 0; k < p_.depth; k += depth) {
    const bool is_last = k + depth >= p_.depth;
    Block<T> block = {.rows = band.rows,
                      .depth = std::min(depth, p_.depth - k),
                      .a = ElementAt<T>(band.a, 0, k),
                      .a_row_stride = p_.a.row_stride,
                      .a_column_stride = p_.a.column_stride,
                      .c_stride = p_.c_stride,
                      .accumulate = p_.accumulate || k > 0};
    if (a_size > 0) {
      kernels_.pack(block.a, p_.a.column_stride, 1, block.depth, band.rows, own_panels + b_size,
                    kernels_.lanes, strip_stride);
      block.a = own_panels + b_size;
      block.a_row_stride = strip_stride;
      block.a_column_stride = kernels_.lanes;
      block.a_has_strips = true;
    }
    for (int64_t column = first_column; column < end_column; column += columns) {
      const int64_t next = std::min(column + columns, end_column);
      block.columns = next - column;
      block.c = static_cast<T*>(band.c) + column;
      if (is_last) block.epilogue = p_.epilogue.From(column);
      if (looks_ahead) {
        // After its last block, a thread most likely goes on to the next columns.
        block.lookahead = next < end_column || is_last
                              ? LookaheadAt(next < end_column ? k : 0, next, depth, columns)
                              : LookaheadAt(k + depth, first_column, depth, columns);
      }
      if (is_packed) {
        block.b = static_cast<const T*>(panels_.data) + column / width * panels_.panel_stride +
                  k * panels_.row_stride;
        block.b_stride = panels_.row_stride;
        block.panel_stride = panels_.panel_stride;
        kernels_.multiply(block);
      } else if (reads_in_place) {
        block.b = ElementAt<T>(p_.b, k, column);
        block.b_stride = p_.b.row_stride;
        MultiplyInPlace(kernels_, block, own_panels);
      } else {
        kernels_.pack(ElementAt<T>(p_.b, k, column), p_.b.row_stride, p_.b.column_stride,
                      block.depth, block.columns, own_panels, width, panel_stride);
        block.b = own_panels;
        block.b_stride = width;
        block.panel_stride = panel_stride;
        kernels_.multiply(block);
      }
    }
  }
}

template <typename T>
void BlockedProduct<T>::RunCell(const MatrixProduct& band, int64_t first_column,
                                int64_t end_column) const {
  const int64_t most = CopiesA(end_column - first_column) ? kMostRowsOfBand / 2 : kMostRowsOfBand;
  if (band.rows <= most) return RunBand(band, first_column, end_column);
  const int64_t rows = EvenShare(band.rows, most, kNarrowTileRows);
  for (int64_t row = 0; row < band.rows; row += rows) {
    RunBand(RowsOfProduct<T>(band, row, std::min(row + rows, band.rows)), first_column, end_column);
  }
}

template <typename T>
void BlockedProduct<T>::RunOnThisThread() const {
  RunCell(p_, 0, p_.columns);
}

template <typename T>
void BlockedProduct<T>::Run() const {
  const double cycles = static_cast<double>(std::max<int64_t>(p_.rows, 6)) *
                        static_cast<double>(CeilDivide(p_.columns, kernels_.lanes) * p_.depth) / 2;
  const int64_t threads = cycles < kSmallestSplit ? 1 : ThreadsAvailable();
  if (threads == 1) return RunOnThisThread();

  const Grid grid = GridFor(threads);
  const int64_t cells = grid.bands * grid.pieces;
  const auto cost = static_cast<int64_t>(std::min(2 * cycles / static_cast<double>(cells), 1e15));
  const int64_t grain = p_.columns < kernels_.width() ? kNarrowTileRows : 1;
  const auto row_at = [&](int64_t band) { return PartStart(band, grid.bands, p_.rows, grain); };
  const auto column_at = [&](int64_t piece) {
    return PartStart(piece, grid.pieces, p_.columns, kernels_.width());
  };
  ParallelFor(cells, cost, [&](int64_t begin, int64_t end) {
    // Cells that make a rectangle run as one.
    while (begin < end) {
      const int64_t band = begin / grid.pieces;
      const int64_t piece = begin % grid.pieces;
      const int64_t bands = piece == 0 ? std::max<int64_t>((end - begin) / grid.pieces, 1) : 1;
      const int64_t pieces = std::min(end - begin, grid.pieces - piece);
      RunCell(RowsOfProduct<T>(p_, row_at(band), row_at(band + bands)), column_at(piece),
              column_at(piece + pieces));
      begin += bands * pieces;
    }
  });
}

template class BlockedProduct<float>;
template class BlockedProduct<double>;

}  // namespace capstan::cpu
