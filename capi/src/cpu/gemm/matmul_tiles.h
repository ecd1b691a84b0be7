#pragma once

#include <cstdint>

#include "cpu/gemm/epilogue.h"
#include "cpu/gemm/lookahead.h"

// The vector kernels under cpu::MatMul, for float and double.

namespace capstan::cpu {

// Rows of a, times panels of b that fit the second-level cache.
template <typename T>
struct Block {
  int64_t rows;
  int64_t columns;  // Those of c that are written; b is readable up to a whole vector.
  int64_t depth;
  const T* a;
  int64_t a_row_stride;
  int64_t a_column_stride;
  // Then a_row_stride leads from one strip to the next, in which a vector of rows lie side by side.
  bool a_has_strips;
  const T* b;
  int64_t b_stride;
  int64_t panel_stride;
  T* c;
  int64_t c_stride;
  bool accumulate;
  Epilogue epilogue;
  Lookahead lookahead;
};

// The rows of most tiles that are narrower than a panel.
inline constexpr int kNarrowTileRows = 8;

template <typename T>
struct TileKernels {
  int64_t width() const { return lanes * max_vectors; }

  int64_t lanes;
  int64_t max_vectors;  // Of a panel.
  // Uses up the lookahead.
  void (*multiply)(Block<T>& block);
  // Copies a matrix to panels that lie `panel_stride` apart and have rows of `width`, a whole
  // number of vectors: max_vectors or one, if there are several panels. It
  // fills each vector that it begins.
  void (*pack)(const T* from, int64_t row_stride, int64_t column_stride, int64_t rows,
               int64_t columns, T* to, int64_t width, int64_t panel_stride);
};

// Those of the best target that the machine runs.
void GetTileKernels(TileKernels<float>& kernels);
void GetTileKernels(TileKernels<double>& kernels);

}  // namespace capstan::cpu
