#pragma once

#include "core/allocator.h"
#include "core/derived.h"
#include "cpu/gemm/matmul.h"

namespace capstan::cpu {

// A float32 or float64 matrix, copied into the order in which products read their second factor.
// It pays when many products share that factor.
class PackedMatrix : public Object {
 public:
  // Packs the b of `product`, as bfloat16s if MatMul would round it.
  explicit PackedMatrix(const MatrixProduct& product);

  // The one that is kept with the weight that b is part of, for a caller that would otherwise make
  // its own. Null if there is no such weight, or if nothing has asked since it was last written.
  static Ref<const PackedMatrix> IfReused(const MatrixProduct& product);
  // The same for a caller that can do without, and so null too if it is not worth its memory.
  static Ref<const PackedMatrix> IfAffordable(const MatrixProduct& product);

  // MatMul with this in place of the product's b, and always by tiles.
  void Multiply(const MatrixProduct& product) const;
  // The same, with the columns from `first_column` on, which is a multiple of panel_columns().
  void MultiplyOnThisThread(const MatrixProduct& product, int64_t first_column = 0) const;

  int64_t panel_columns() const { return layout_.panel_columns; }

 private:
  // The strides are in elements, which are pairs if it is rounded.
  struct Layout {
    explicit Layout(const MatrixProduct& product);

    Derived::Key KeyFor(const MatrixProduct& product, std::string_view kind) const;

    bool is_rounded;
    int64_t panel_columns = 0;
    int64_t row_stride = 0;
    int64_t panel_stride = 0;
    int64_t bytes = 0;
  };

  void Run(const MatrixProduct& product, int64_t first_column, bool may_hire) const;

  Layout layout_;
  Scratch<char> panels_;
};

}  // namespace capstan::cpu
