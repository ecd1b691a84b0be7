#pragma once

#include <cstdint>

#include "core/dtype.h"
#include "cpu/gemm/epilogue.h"

namespace capstan {
class Derived;
}  // namespace capstan

namespace capstan::cpu {

// A read-only matrix. Strides are in elements, and one of them is 1.
struct MatrixView {
  const void* data;
  int64_t row_stride;
  int64_t column_stride = 1;
  bool conjugate = false;
  Derived* derived = nullptr;  // If it is part of a weight.

  MatrixView Transposed() const { return {data, column_stride, row_stride, conjugate, derived}; }
};

// c[rows, columns] = a[rows, depth] * b[depth, columns], or += if `accumulate`.
struct MatrixProduct {
  DType dtype;  // Any wide numeric type. Integers wrap around.
  int64_t rows;
  int64_t columns;
  int64_t depth;
  MatrixView a;
  MatrixView b;
  void* c;
  int64_t c_stride;
  bool accumulate = false;
  Epilogue epilogue = {};

  double MultiplyAdds() const {
    return static_cast<double>(rows) * static_cast<double>(columns) * static_cast<double>(depth);
  }
};

// Up to this many bytes of depth, a real product is summed before it meets c. So accumulating gives
// the bits of a product and then an addition.
inline constexpr int64_t kBlockDepthBytes = 2048;

// Picks the fastest way, on several threads if that pays. A b that is a weight, and is met twice
// between writes, keeps its packed panels while memory allows. The bits depend on shapes and
// strides alone.
void MatMul(const MatrixProduct& product);

}  // namespace capstan::cpu
