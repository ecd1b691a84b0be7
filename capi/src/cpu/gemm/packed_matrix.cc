#include "cpu/gemm/packed_matrix.h"

#include <algorithm>

#include "core/dispatch.h"
#include "core/shape.h"
#include "cpu/gemm/matmul_tiles.h"
#include "cpu/threads/parallel.h"

namespace capstan::cpu {
namespace {

int64_t PanelColumns(DType dtype) {
  int64_t columns = 0;
  Dispatch<float, double>(dtype, [&]<typename T>() {
    TileKernels<T> kernels;
    GetTileKernels(kernels);
    columns = kernels.lanes * kernels.max_vectors;
  });
  return columns;
}

}  // namespace

PackedMatrix::PackedMatrix(const MatrixProduct& product)
    : panel_columns_(PanelColumns(product.dtype)),
      panel_bytes_((product.depth | 1) * panel_columns_ *
                   static_cast<int64_t>(SizeOf(product.dtype))),
      panels_(CeilDivide(product.columns, panel_columns_) * panel_bytes_) {
  Dispatch<float, double>(product.dtype, [&]<typename T>() {
    TileKernels<T> kernels;
    GetTileKernels(kernels);
    const MatrixView& b = product.b;
    const auto pack = [&](int64_t begin, int64_t end) {
      const int64_t column = begin * panel_columns_;
      kernels.pack(static_cast<const T*>(b.data) + column * b.column_stride, b.row_stride,
                   b.column_stride, product.depth,
                   std::min(end * panel_columns_, product.columns) - column,
                   reinterpret_cast<T*>(panels_.data() + begin * panel_bytes_), panel_columns_,
                   panel_bytes_ / sizeof(T));
    };
    ParallelFor(CeilDivide(product.columns, panel_columns_), panel_bytes_ / 8, pack);
  });
}

void PackedMatrix::Multiply(const MatrixProduct& product) const {
  MatrixProduct part = product;
  for (int64_t column = 0; column < product.columns; column += panel_columns_) {
    part.columns = std::min(panel_columns_, product.columns - column);
    part.b = {panels_.data() + column / panel_columns_ * panel_bytes_, panel_columns_};
    part.c = static_cast<char*>(product.c) + column * SizeOf(product.dtype);
    part.epilogue = product.epilogue.From(column);
    MatMul(part);
  }
}

}  // namespace capstan::cpu
