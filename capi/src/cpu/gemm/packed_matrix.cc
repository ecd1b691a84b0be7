#include "cpu/gemm/packed_matrix.h"

#include <algorithm>
#include <atomic>

#include "core/derived.h"
#include "core/dispatch.h"
#include "core/shape.h"
#include "cpu/gemm/blocked_product.h"
#include "cpu/gemm/matmul_tiles.h"
#include "cpu/threads/parallel.h"

namespace capstan::cpu {
namespace {

// The columns of a panel that holds `columns` or is full.
int64_t PanelColumns(DType dtype, int64_t columns = INT32_MAX) {
  int64_t width = 0;
  Dispatch<float, double>(dtype, [&]<typename T>() {
    TileKernels<T> kernels;
    GetTileKernels(kernels);
    width = std::min(kernels.width(), CeilDivide(columns, kernels.lanes) * kernels.lanes);
  });
  return width;
}

// A product of this many rows loses only a few percent by packing b itself. Copies for such
// products are kept while the process holds few, so that a large model is not in memory twice.
constexpr int64_t kFewestRepackingRows = 64;
constexpr int64_t kSpareBytes = 32 << 20;

std::atomic<int64_t> kept_bytes = 0;

int64_t BytesOfB(const MatrixProduct& p) {
  return p.depth * p.columns * static_cast<int64_t>(SizeOf(p.dtype));
}

class KeptMatrix : public PackedMatrix {
 public:
  explicit KeptMatrix(const MatrixProduct& product)
      : PackedMatrix(product), bytes_(BytesOfB(product)) {
    kept_bytes += bytes_;
  }
  ~KeptMatrix() override { kept_bytes -= bytes_; }

 private:
  int64_t bytes_;
};

}  // namespace

PackedMatrix::PackedMatrix(const MatrixProduct& product)
    : panel_columns_(PanelColumns(product.dtype)),
      row_stride_(PanelColumns(product.dtype, product.columns)),
      panel_stride_((product.depth | 1) * row_stride_),
      panels_(CeilDivide(product.columns, panel_columns_) * panel_stride_ * SizeOf(product.dtype)) {
  Dispatch<float, double>(product.dtype, [&]<typename T>() {
    TileKernels<T> kernels;
    GetTileKernels(kernels);
    const MatrixView& b = product.b;
    // A row is copied to all its panels at once, and too many pages for that are slow to find.
    const int64_t most_panels = std::max<int64_t>(1024 / sizeof(T) / panel_columns_, 1);
    const auto pack = [&](int64_t begin, int64_t end) {
      for (int64_t panel = begin; panel < end; panel += most_panels) {
        const int64_t column = panel * panel_columns_;
        const int64_t end_column = std::min(panel + most_panels, end) * panel_columns_;
        kernels.pack(static_cast<const T*>(b.data) + column * b.column_stride, b.row_stride,
                     b.column_stride, product.depth, std::min(end_column, product.columns) - column,
                     reinterpret_cast<T*>(panels_.data()) + panel * panel_stride_, row_stride_,
                     panel_stride_);
      }
    };
    ParallelFor(CeilDivide(product.columns, panel_columns_), panel_stride_ / 2, pack);
  });
}

Ref<const PackedMatrix> PackedMatrix::IfReused(const MatrixProduct& product) {
  const MatrixView& b = product.b;
  if (b.derived == nullptr) return nullptr;
  const Derived::Key key = {b.data,
                            "panels",
                            {product.depth, product.columns, b.row_stride, b.column_stride,
                             static_cast<int64_t>(product.dtype), PanelColumns(product.dtype)}};
  try {
    const Ref<const Object> found = b.derived->GetIfReused(key, [&]() -> Ref<const Object> {
      if (product.rows >= kFewestRepackingRows && kept_bytes + BytesOfB(product) > kSpareBytes)
        return nullptr;
      return New<KeptMatrix>(product);
    });
    return static_cast<const PackedMatrix*>(found.get());
  } catch (const Error& error) {
    if (error.code() != Code::kResourceExhausted) throw;
    return nullptr;
  }
}

void PackedMatrix::Multiply(const MatrixProduct& product) const {
  if (product.MultiplyAdds() == 0) return MatMul(product);
  Dispatch<float, double>(product.dtype, [&]<typename T>() {
    BlockedProduct<T>(product, {panels_.data(), row_stride_, panel_stride_}).Run();
  });
}

void PackedMatrix::MultiplyOnThisThread(const MatrixProduct& product, int64_t first_column) const {
  if (product.MultiplyAdds() == 0) return MatMul(product);
  Dispatch<float, double>(product.dtype, [&]<typename T>() {
    const T* const first =
        reinterpret_cast<const T*>(panels_.data()) + first_column / panel_columns_ * panel_stride_;
    BlockedProduct<T>(product, {first, row_stride_, panel_stride_}).RunOnThisThread();
  });
}

}  // namespace capstan::cpu
