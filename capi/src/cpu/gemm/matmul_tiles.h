#pragma once

#include <cstdint>

// The vector kernels under cpu::MatMul, for float and double.

namespace capstan::cpu {

// All the rows of a, times a panel of b that is `vectors` whole vectors wide.
template <typename T>
struct Panel {
  int64_t rows;
  int64_t columns;  // Those of c that are written; b is readable up to the panel's width.
  int64_t depth;
  int64_t vectors;
  const T* a;
  int64_t a_row_stride;
  int64_t a_column_stride;
  const T* b;
  int64_t b_stride;
  T* c;
  int64_t c_stride;
  bool accumulate;
};

template <typename T>
struct TileKernels {
  int64_t lanes;
  int64_t max_vectors;  // A panel is 1, 2 or this many vectors wide.
  void (*multiply)(const Panel<T>& panel);
  // Copies a matrix to rows of `width`, a whole number of vectors, and pads them with zeros.
  void (*pack)(const T* from, int64_t row_stride, int64_t column_stride, int64_t rows,
               int64_t columns, T* to, int64_t width);
  T (*dot)(const T* x, const T* y, int64_t count);
};

// Those of the best target that the machine runs.
void GetTileKernels(TileKernels<float>& kernels);
void GetTileKernels(TileKernels<double>& kernels);

}  // namespace capstan::cpu
