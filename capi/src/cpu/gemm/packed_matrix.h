#pragma once

#include "core/allocator.h"
#include "core/ref.h"
#include "cpu/gemm/matmul.h"

namespace capstan::cpu {

// A float32 or float64 matrix, copied into the order in which products read their second factor.
// It pays when many products share that factor.
class PackedMatrix : public Object {
 public:
  // Packs the b of `product`.
  explicit PackedMatrix(const MatrixProduct& product);

  // The one that is kept with the weight that b is part of. Null if there is no such weight, if
  // nothing has asked since it was last written, or if the copy would not be worth its memory.
  static Ref<const PackedMatrix> IfReused(const MatrixProduct& product);

  // MatMul with this in place of the product's b, and always by tiles.
  void Multiply(const MatrixProduct& product) const;
  // The same, with the columns from `first_column` on, which is a multiple of panel_columns().
  void MultiplyOnThisThread(const MatrixProduct& product, int64_t first_column = 0) const;

  int64_t panel_columns() const { return panel_columns_; }

 private:
  int64_t panel_columns_;
  int64_t row_stride_;
  int64_t panel_stride_;
  Scratch<char> panels_;
};

}  // namespace capstan::cpu
