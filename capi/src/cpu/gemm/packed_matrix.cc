#include "cpu/gemm/packed_matrix.h"

#include <algorithm>

#include "core/dispatch.h"
#include "core/shape.h"
#include "cpu/gemm/bfloat16/rounded_product.h"
#include "cpu/gemm/blocked_product.h"
#include "cpu/gemm/matmul_tiles.h"
#include "cpu/gemm/weight_copies.h"
#include "cpu/threads/parallel.h"

namespace capstan::cpu {

PackedMatrix::Layout::Layout(const MatrixProduct& product) : is_rounded(SuitsBfloat16(product)) {
  if (is_rounded) {
    panel_columns = kPairPanelColumns;
    row_stride = kPairLanes;
    panel_stride = kPairPanelStrips * RoundedProduct::StripStrideFor(product.depth);
  } else {
    Dispatch<float, double>(product.dtype, [&]<typename T>() {
      TileKernels<T> kernels;
      GetTileKernels(kernels);
      panel_columns = kernels.width();
      row_stride =
          std::min(panel_columns, CeilDivide(product.columns, kernels.lanes) * kernels.lanes);
    });
    panel_stride = (product.depth | 1) * row_stride;
  }
  bytes = CeilDivide(product.columns, panel_columns) * panel_stride *
          static_cast<int64_t>(SizeOf(product.dtype));
}

Derived::Key PackedMatrix::Layout::KeyFor(const MatrixProduct& product,
                                          std::string_view kind) const {
  return {product.b.data,
          kind,
          {product.depth, product.columns, product.b.row_stride, product.b.column_stride,
           static_cast<int64_t>(product.dtype), is_rounded ? 0 : panel_columns}};
}

PackedMatrix::PackedMatrix(const MatrixProduct& product)
    : layout_(product), panels_(layout_.bytes) {
  if (layout_.is_rounded) {
    RoundedProduct::PackStrips(product, reinterpret_cast<uint32_t*>(panels_.data()));
    return;
  }
  Dispatch<float, double>(product.dtype, [&]<typename T>() {
    TileKernels<T> kernels;
    GetTileKernels(kernels);
    const MatrixView& b = product.b;
    const int64_t width = layout_.panel_columns;
    // A row is copied to all its panels at once, and too many pages for that are slow to find.
    const int64_t most_panels = std::max<int64_t>(1024 / sizeof(T) / width, 1);
    const auto pack = [&](int64_t begin, int64_t end) {
      for (int64_t panel = begin; panel < end; panel += most_panels) {
        const int64_t column = panel * width;
        const int64_t end_column = std::min(panel + most_panels, end) * width;
        kernels.pack(static_cast<const T*>(b.data) + column * b.column_stride, b.row_stride,
                     b.column_stride, product.depth, std::min(end_column, product.columns) - column,
                     reinterpret_cast<T*>(panels_.data()) + panel * layout_.panel_stride,
                     layout_.row_stride, layout_.panel_stride);
      }
    };
    ParallelFor(CeilDivide(product.columns, width), layout_.panel_stride / 2, pack);
  });
}

Ref<const PackedMatrix> PackedMatrix::IfReused(const MatrixProduct& product) {
  if (product.b.derived == nullptr) return nullptr;
  const Ref<const Object> found = product.b.derived->GetIfReused(
      Layout(product).KeyFor(product, "panels"), [&] { return New<PackedMatrix>(product); });
  return static_cast<const PackedMatrix*>(found.get());
}

Ref<const PackedMatrix> PackedMatrix::IfAffordable(const MatrixProduct& product) {
  const Layout layout(product);
  const Ref<const Object> found =
      CopyIfAffordable(product.b.derived, layout.KeyFor(product, "optional panels"), layout.bytes,
                       [&] { return New<PackedMatrix>(product); });
  return static_cast<const PackedMatrix*>(found.get());
}

void PackedMatrix::Run(const MatrixProduct& product, int64_t first_column, bool may_hire) const {
  if (product.MultiplyAdds() == 0) return MatMul(product);
  const int64_t skipped = first_column / layout_.panel_columns * layout_.panel_stride;
  const Panels panels = {panels_.data() + skipped * SizeOf(product.dtype), layout_.row_stride,
                         layout_.panel_stride};
  const auto run = [&](const auto& way) { may_hire ? way.Run() : way.RunOnThisThread(); };
  if (layout_.is_rounded) return run(RoundedProduct(product, panels));
  Dispatch<float, double>(product.dtype,
                          [&]<typename T>() { run(BlockedProduct<T>(product, panels)); });
}

void PackedMatrix::Multiply(const MatrixProduct& product) const { Run(product, 0, true); }

void PackedMatrix::MultiplyOnThisThread(const MatrixProduct& product, int64_t first_column) const {
  Run(product, first_column, false);
}

}  // namespace capstan::cpu
