#include "cpu/conv/filter_view.h"

#include <algorithm>

#include "cpu/gemm/matmul_tiles.h"

namespace capstan::cpu {

template <typename T>
void FilterView<T>::Pack(int64_t rows, int64_t columns, T* to, int64_t width,
                         int64_t panel_stride) const {
  TileKernels<T> kernels;
  GetTileKernels(kernels);
  if (row_stride == 1 || column_stride == 1) {
    return kernels.pack(data, row_stride, column_stride, rows, columns, to, width, panel_stride);
  }
  for (int64_t first = 0; first < columns; first += width, to += panel_stride) {
    const int64_t count = std::min(width, columns - first);
    const int64_t filled = CeilDivide(count, kernels.lanes) * kernels.lanes;
    for (int64_t row = 0; row < rows; ++row) {
      const T* const from = data + row * row_stride + first * column_stride;
      T* const line = to + row * width;
      for (int64_t i = 0; i < count; ++i) line[i] = from[i * column_stride];
      std::fill(line + count, line + filled, T{0});
    }
  }
}

template struct FilterView<float>;
template struct FilterView<double>;

}  // namespace capstan::cpu
