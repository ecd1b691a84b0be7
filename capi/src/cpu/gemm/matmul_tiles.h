#pragma once

#include <cstdint>

// The vector kernels under cpu::MatMul, for float and double.

namespace capstan::cpu {

// All the rows of a, times a panel of b.
template <typename T>
struct Panel {
  int64_t rows;
  int64_t columns;  // Those of c that are written; b is readable up to a whole vector.
  int64_t depth;
  const T* a;
  int64_t a_row_stride;
  int64_t a_column_stride;
  const T* b;
  int64_t b_stride;
  T* c;
  int64_t c_stride;
  bool accumulate;
};

// The most rows that TileKernels::stream takes.
inline constexpr int64_t kMostStreamedRows = 4;

template <typename T>
struct TileKernels {
  int64_t lanes;
  int64_t max_vectors;  // Of a panel.
  void (*multiply)(const Panel<T>& panel);
  // The same bits for a few rows and a b of any width, which it reads once, in order, and no
  // further than `columns`. `sums` has room for the rows, in whole vectors.
  void (*stream)(const Panel<T>& panel, T* sums);
  // Copies a matrix to panels that lie `panel_stride` apart and have rows of `width`, a whole
  // number of vectors: max_vectors, if there are several panels. It fills each vector that it
  // begins.
  void (*pack)(const T* from, int64_t row_stride, int64_t column_stride, int64_t rows,
               int64_t columns, T* to, int64_t width, int64_t panel_stride);
  T (*dot)(const T* x, const T* y, int64_t count);
};

// Those of the best target that the machine runs.
void GetTileKernels(TileKernels<float>& kernels);
void GetTileKernels(TileKernels<double>& kernels);

}  // namespace capstan::cpu
