#include "cpu/gemm/matmul.h"

#include <algorithm>
#include <cstring>

#include "core/allocator.h"
#include "core/dispatch.h"
#include "core/shape.h"
#include "cpu/gemm/bfloat16/rounded_product.h"
#include "cpu/gemm/matmul_tiles.h"
#include "cpu/threads/parallel.h"

namespace capstan::cpu {
namespace {

// A block of a, and a panel of b of the same depth, share the second-level cache.
constexpr int64_t kBlockRows = 144;
// A block of b is packed once for all the blocks of a. For a single one, it stays in that cache
// too.
constexpr int64_t kSharedPackBytes = 1 << 20;
constexpr int64_t kSinglePackBytes = 128 << 10;
// Each band of rows that a thread takes packs b anew.
constexpr int64_t kBandRows = 264;
// Up to this many rows of a do not repay a copy of b.
constexpr int64_t kMostUnpackedRows = 48;
constexpr int64_t kMostUnpackedBytes = 768 << 10;
// The sums of a streamed product stay in the first-level cache. With few vectors, they wait for
// each other.
constexpr int64_t kStreamedSumBytes = 16 << 10;
constexpr int64_t kFewestStreamedVectors = 8;
// Threads split the rows at multiples of the widest tile's height.
constexpr int64_t kRowGrain = 6;
constexpr int64_t kFewestBandRows = 24;
// In cycles. A product reads little for its work, so it repays a second thread early.
constexpr double kSmallestSplit = kParallelThreshold / 2.0;
// Rows that lie a multiple of this apart compete for a few cache sets.
constexpr int64_t kConflictBytes = 1024;

template <typename T>
const T* At(const MatrixView& matrix, int64_t row, int64_t column) {
  return static_cast<const T*>(matrix.data) + row * matrix.row_stride +
         column * matrix.column_stride;
}

int64_t EvenShare(int64_t count, int64_t most, int64_t grain = 1) {
  return count <= most ? count
                       : CeilDivide(CeilDivide(count, CeilDivide(count, most)), grain) * grain;
}

template <typename T>
int64_t BlockDepth(const MatrixProduct& p) {
  return EvenShare(p.depth, kBlockDepthBytes / sizeof(T));
}

// The block of a at (row, k), with the rows of c that it goes to, from `column` on.
template <typename T>
Panel<T> BlockAt(const MatrixProduct& p, int64_t row, int64_t rows, int64_t k, int64_t depth,
                 int64_t column) {
  return {.rows = std::min(rows, p.rows - row),
          .depth = std::min(depth, p.depth - k),
          .a = At<T>(p.a, row, k),
          .a_row_stride = p.a.row_stride,
          .a_column_stride = p.a.column_stride,
          .b = At<T>(p.b, k, column),
          .b_stride = p.b.row_stride,
          .c = static_cast<T*>(p.c) + row * p.c_stride + column,
          .c_stride = p.c_stride,
          .accumulate = p.accumulate || k > 0};
}

template <typename T>
bool IsStreamed(const TileKernels<T>& kernels, const MatrixProduct& p) {
  return p.rows <= kMostStreamedRows && p.b.column_stride == 1 &&
         p.columns >= kFewestStreamedVectors * kernels.lanes;
}

template <typename T>
void MultiplyByStreaming(const TileKernels<T>& kernels, const MatrixProduct& p) {
  const int64_t depth = BlockDepth<T>(p);
  const int64_t columns =
      EvenShare(p.columns, kStreamedSumBytes / sizeof(T) / p.rows, kernels.lanes);
  const Scratch<T> sums(p.rows * (columns + kernels.lanes));
  for (int64_t column = 0; column < p.columns; column += columns) {
    for (int64_t k = 0; k < p.depth; k += depth) {
      Panel<T> panel = BlockAt<T>(p, 0, p.rows, k, depth, column);
      panel.columns = std::min(columns, p.columns - column);
      kernels.stream(panel, sums.data());
    }
  }
  p.epilogue.Apply(p.c, p.rows, p.columns, p.c_stride);
}

// Columns of b. The first `in_place` are read where they lie, and the rest from packed panels.
template <typename T>
struct Columns {
  int64_t count;
  int64_t in_place;
  T* packed;
  int64_t panel_stride;
};

// Moves `panel` along the columns.
template <typename T>
void MultiplyBlock(const TileKernels<T>& kernels, Panel<T>& panel, const Columns<T>& columns,
                   const Epilogue& epilogue) {
  const int64_t width = kernels.lanes * kernels.max_vectors;
  const T* const b = panel.b;
  T* const c = panel.c;
  const T* packed = columns.packed;
  for (int64_t column = 0; column < columns.count; column += width) {
    panel.columns = std::min(width, columns.count - column);
    panel.c = c + column;
    if (column < columns.in_place) {
      panel.b = b + column;
    } else {
      panel.b = packed;
      panel.b_stride = width;
      packed += columns.panel_stride;
    }
    kernels.multiply(panel);
    epilogue.From(column).Apply(panel.c, panel.rows, panel.columns, panel.c_stride);
  }
}

template <typename T>
void MultiplyOnThisThread(const TileKernels<T>& kernels, const MatrixProduct& p) {
  if (IsStreamed(kernels, p)) return MultiplyByStreaming(kernels, p);
  constexpr int64_t kSize = sizeof(T);
  const int64_t width = kernels.lanes * kernels.max_vectors;
  const int64_t depth = BlockDepth<T>(p);
  const int64_t rows = EvenShare(p.rows, kBlockRows, kRowGrain);
  const bool has_one_block = rows == p.rows;
  const bool stays_cached =
      p.b.row_stride <= 2 * width ||
      (p.rows <= kMostUnpackedRows && p.depth * p.b.row_stride * kSize <= kMostUnpackedBytes);
  const bool reads_in_place = p.b.column_stride == 1 && stays_cached;
  const int64_t panel_stride = (depth | 1) * width;
  const int64_t block_columns =
      reads_in_place
          ? p.columns
          : EvenShare(p.columns,
                      (has_one_block ? kSinglePackBytes : kSharedPackBytes) / (depth * kSize),
                      width);
  const int64_t packed_size =
      (reads_in_place ? 1 : CeilDivide(block_columns, width)) * panel_stride;
  const bool copies_a = p.a.column_stride * kSize % kConflictBytes == 0 && p.columns > width;
  const int64_t copy_stride = copies_a ? (CeilDivide(rows, kernels.lanes) | 1) * kernels.lanes : 0;
  const Scratch<T> scratch(packed_size + depth * copy_stride);
  T* const copy = scratch.data() + packed_size;

  for (int64_t k = 0; k < p.depth; k += depth) {
    const Epilogue epilogue = k + depth >= p.depth ? p.epilogue : Epilogue();
    for (int64_t column = 0; column < p.columns; column += block_columns) {
      Columns<T> columns = {std::min(block_columns, p.columns - column), 0, scratch.data(),
                            panel_stride};
      if (reads_in_place) {
        columns.in_place = p.columns % kernels.lanes == 0 ? p.columns : p.columns / width * width;
      }
      if (columns.in_place < columns.count) {
        kernels.pack(At<T>(p.b, k, column + columns.in_place), p.b.row_stride, p.b.column_stride,
                     std::min(depth, p.depth - k), columns.count - columns.in_place, columns.packed,
                     width, panel_stride);
      }
      for (int64_t row = 0; row < p.rows; row += rows) {
        Panel<T> block = BlockAt<T>(p, row, rows, k, depth, column);
        if (copies_a) {
          if (column == 0 || !has_one_block) {
            kernels.pack(block.a, p.a.column_stride, 1, block.depth, block.rows, copy, copy_stride,
                         0);
          }
          block.a = copy;
          block.a_column_stride = copy_stride;
        }
        MultiplyBlock(kernels, block, columns, epilogue.From(column));
      }
    }
  }
}

// For a single row or column of results, whose factors both run along the depth.
template <typename T>
void MultiplyByDots(const TileKernels<T>& kernels, const MatrixProduct& p) {
  ParallelFor(p.rows * p.columns, p.depth / 4 + 8, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t row = p.columns == 1 ? i : 0;
      const int64_t column = i - row;
      T& result = static_cast<T*>(p.c)[row * p.c_stride + column];
      const T dot = kernels.dot(At<T>(p.a, row, 0), At<T>(p.b, 0, column), p.depth);
      result = p.accumulate ? result + dot : dot;
    }
  });
}

// How c is cut into cells for the threads.
struct Grid {
  int64_t rows;
  int64_t columns;
};

// Every band of rows packs b anew, so bands are tall where there are rows enough.
// Otherwise the threads split the columns, if that comes out even, and share no packing.
Grid GridFor(const MatrixProduct& p, int64_t width, int64_t threads) {
  const int64_t panels = CeilDivide(p.columns, width);
  const int64_t grains = CeilDivide(p.rows, kRowGrain);
  const int64_t blocks = CeilDivide(p.rows, kBandRows);
  if (blocks >= threads) return {std::min(grains, CeilDivide(blocks, threads) * threads), panels};
  if (p.columns % (threads * width) == 0 || panels >= 8 * threads) return {1, panels};
  const int64_t bands = std::min(threads, grains);
  if (p.rows >= bands * kFewestBandRows) return {bands, bands == threads ? 1 : panels};
  return {panels >= threads ? 1 : bands, panels};
}

template <typename T>
void MultiplyReal(const MatrixProduct& p) {
  TileKernels<T> kernels;
  GetTileKernels(kernels);
  if ((p.rows == 1 || p.columns == 1) && p.a.column_stride == 1 && p.b.row_stride == 1 &&
      p.depth >= kernels.lanes) {
    MultiplyByDots(kernels, p);
    return p.epilogue.Apply(p.c, p.rows, p.columns, p.c_stride);
  }
  if (p.columns == 1 && p.rows > 1 && p.a.row_stride == 1 && p.c_stride == 1) {
    MultiplyReal<T>({p.dtype, 1, p.rows, p.depth, p.b.Transposed(), p.a.Transposed(), p.c, p.rows,
                     p.accumulate});
    return p.epilogue.Apply(p.c, p.rows, p.columns, p.c_stride);
  }
  const int64_t width = kernels.lanes * kernels.max_vectors;
  const double cycles = static_cast<double>(std::max<int64_t>(p.rows, 6)) *
                        static_cast<double>(CeilDivide(p.columns, kernels.lanes) * p.depth) / 2;
  const int64_t threads = cycles < kSmallestSplit ? 1 : ThreadsAvailable();
  if (threads == 1) return MultiplyOnThisThread(kernels, p);

  // A thread streams best along long rows of b.
  const Grid grid = IsStreamed(kernels, p)
                        ? Grid{1, std::min(threads, CeilDivide(p.columns, width))}
                        : GridFor(p, width, threads);
  const int64_t cells = grid.rows * grid.columns;
  const auto cost = static_cast<int64_t>(std::min(2 * cycles / static_cast<double>(cells), 1e15));
  const int64_t panels = CeilDivide(p.columns, width);
  const int64_t grains = CeilDivide(p.rows, kRowGrain);
  ParallelFor(cells, cost, [&](int64_t begin, int64_t end) {
    while (begin < end) {
      const int64_t band = begin / grid.columns;
      const int64_t stop = std::min(end, (band + 1) * grid.columns);
      const auto row_at = [&](int64_t i) {
        return std::min(p.rows, grains * i / grid.rows * kRowGrain);
      };
      const auto column_at = [&](int64_t cell) {
        return std::min(p.columns, panels * (cell - band * grid.columns) / grid.columns * width);
      };
      const int64_t row = row_at(band);
      const int64_t column = column_at(begin);
      MatrixProduct part = p;
      part.rows = row_at(band + 1) - row;
      part.columns = column_at(stop) - column;
      part.a.data = At<T>(p.a, row, 0);
      part.b.data = At<T>(p.b, 0, column);
      part.c = static_cast<T*>(p.c) + row * p.c_stride + column;
      part.epilogue = p.epilogue.From(column);
      MultiplyOnThisThread(kernels, part);
      begin = stop;
    }
  });
}

// One real product does it: a's pairs are read as they lie, and each x + iy of b becomes the
// block [[x, y], [-y, x]].
template <typename T>
void MultiplyComplex(const MatrixProduct& p) {
  using Complex = std::complex<T>;
  const bool copies_a = p.a.column_stride != 1;
  const Scratch<Complex> a(copies_a ? p.rows * p.depth : 1);
  if (copies_a) {
    ParallelFor(p.rows, 2 * p.depth, [&](int64_t begin, int64_t end) {
      for (int64_t k = 0; k < p.depth; ++k) {
        for (int64_t i = begin; i < end; ++i) a[i * p.depth + k] = *At<Complex>(p.a, i, k);
      }
    });
  }
  const T a_sign = p.a.conjugate ? -1 : 1;
  const T b_sign = p.b.conjugate ? -1 : 1;
  const Scratch<Complex> b(2 * p.depth * p.columns);
  ParallelFor(p.depth, 4 * p.columns, [&](int64_t begin, int64_t end) {
    for (int64_t k = begin; k < end; ++k) {
      for (int64_t j = 0; j < p.columns; ++j) {
        const Complex z = *At<Complex>(p.b, k, j);
        b[2 * k * p.columns + j] = {z.real(), b_sign * z.imag()};
        b[(2 * k + 1) * p.columns + j] = {-a_sign * b_sign * z.imag(), a_sign * z.real()};
      }
    }
  });
  const MatrixView pairs =
      copies_a ? MatrixView{a.data(), 2 * p.depth} : MatrixView{p.a.data, 2 * p.a.row_stride};
  MatMul({kDTypeOf<T>, p.rows, 2 * p.columns, 2 * p.depth, pairs,
          MatrixView{b.data(), 2 * p.columns}, p.c, 2 * p.c_stride, p.accumulate});
}

template <typename Unsigned>
void MultiplyIntegers(const MatrixProduct& p) {
  ParallelFor(p.rows, p.columns * p.depth, [&](int64_t begin, int64_t end) {
    const int64_t columns = p.columns;
    const int64_t stride = p.b.column_stride;
    for (int64_t i = begin; i < end; ++i) {
      Unsigned* c = static_cast<Unsigned*>(p.c) + i * p.c_stride;
      if (!p.accumulate) std::fill_n(c, columns, 0);
      for (int64_t k = 0; k < p.depth; ++k) {
        const Unsigned a = *At<Unsigned>(p.a, i, k);
        const Unsigned* b = At<Unsigned>(p.b, k, 0);
        for (int64_t j = 0; j < columns; ++j) c[j] += a * b[j * stride];
      }
    }
  });
}

}  // namespace

void MatMul(const MatrixProduct& p) {
  if (SuitsBfloat16(p)) return MultiplyInBfloat16(p);
  if (p.rows == 0 || p.columns == 0) return;
  if (p.depth == 0) {
    const size_t size = SizeOf(p.dtype);
    for (int64_t i = 0; i < p.rows && !p.accumulate; ++i) {
      std::memset(static_cast<char*>(p.c) + i * p.c_stride * size, 0, p.columns * size);
    }
    return;
  }
  switch (p.dtype) {
    case DType::kFloat32:
      return MultiplyReal<float>(p);
    case DType::kFloat64:
      return MultiplyReal<double>(p);
    case DType::kComplex64:
      return MultiplyComplex<float>(p);
    case DType::kComplex128:
      return MultiplyComplex<double>(p);
    case DType::kInt32:
      return MultiplyIntegers<uint32_t>(p);
    case DType::kInt64:
    case DType::kUInt64:
      return MultiplyIntegers<uint64_t>(p);
    default:
      Fail(Code::kUnimplemented, "no matrix product for {}", p.dtype);
  }
}

}  // namespace capstan::cpu
