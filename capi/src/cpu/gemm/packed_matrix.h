#pragma once

#include "core/allocator.h"
#include "cpu/gemm/matmul.h"

namespace capstan::cpu {

// A float32 or float64 matrix, copied into the order in which products read their second factor.
// It pays when many short products share that factor.
class PackedMatrix {
 public:
  // Packs the b of `product`.
  explicit PackedMatrix(const MatrixProduct& product);

  // MatMul with this in place of the product's b. The bits are the same if it has at least two rows
  // and two columns.
  void Multiply(const MatrixProduct& product) const;

 private:
  int64_t panel_columns_;
  int64_t panel_bytes_;
  Scratch<char> panels_;
};

}  // namespace capstan::cpu
