#pragma once

#include <algorithm>

#include "core/shape.h"
#include "cpu/gemm/matmul.h"

// Cuts products into smaller ones.

namespace capstan::cpu {

// All of a product's b, packed. The panels are as deep as b.
struct Panels {
  const void* data = nullptr;
  int64_t row_stride = 0;
  int64_t panel_stride = 0;
};

template <typename T>
const T* ElementAt(const MatrixView& matrix, int64_t row, int64_t column) {
  return static_cast<const T*>(matrix.data) + row * matrix.row_stride +
         column * matrix.column_stride;
}

// The size of as few equal shares as hold `count`, none much above `most`.
inline int64_t EvenShare(int64_t count, int64_t most, int64_t grain = 1) {
  return count <= most ? count
                       : CeilDivide(CeilDivide(count, CeilDivide(count, most)), grain) * grain;
}

// The depth that is summed before it meets c. It decides the bits, so only the depth decides it.
template <typename T>
int64_t BlockDepth(const MatrixProduct& p) {
  return EvenShare(p.depth, kBlockDepthBytes / sizeof(T));
}

// Where part i of `parts` begins, if they cut `count` at multiples of `grain`.
inline int64_t PartStart(int64_t i, int64_t parts, int64_t count, int64_t grain) {
  return std::min(count, CeilDivide(count, grain) * i / parts * grain);
}

template <typename T>
MatrixProduct RowsOfProduct(MatrixProduct p, int64_t begin, int64_t end) {
  p.rows = end - begin;
  p.a.data = ElementAt<T>(p.a, begin, 0);
  p.c = static_cast<T*>(p.c) + begin * p.c_stride;
  return p;
}

}  // namespace capstan::cpu
