#pragma once

#include <cstdint>

#include "cpu/gemm/matmul.h"

// The vector kernels under cpu::MatMul that run along lines of memory, for float and double.

namespace capstan::cpu {

// Lines of elements that lie side by side, and what each adds to the place of a result.
template <typename T>
struct Lines {
  const T* data;
  int64_t count;
  int64_t stride;
  int64_t result_stride;
};

// The rows that LineKernels::stream takes in one pass over a few rows of b.
inline constexpr int64_t kStreamedRows = 4;

template <typename T>
struct LineKernels {
  // Lines of `many` are best handed over in multiples of this.
  static constexpr int64_t kGrain = 12;

  int64_t lanes;
  // The dot product of each of `few` with each of `many`, which is read once.
  void (*dots)(const Lines<T>& few, const Lines<T>& many, int64_t length, T* results,
               bool accumulate);
  // A product of one block's depth, with the bits that tiles give and without its epilogue. It
  // reads b once, in order and where it lies. `sums` has room for the rows, in whole vectors.
  void (*stream)(const MatrixProduct& product, T* sums);
  // Adds `count` lines, one after another, to `sum` or to nothing.
  void (*add_up)(const T* lines, int64_t count, int64_t stride, int64_t length, T* sum,
                 bool accumulate);
};

// Those of the best target that the machine runs.
void GetLineKernels(LineKernels<float>& kernels);
void GetLineKernels(LineKernels<double>& kernels);

}  // namespace capstan::cpu
