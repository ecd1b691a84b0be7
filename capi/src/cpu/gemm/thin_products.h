#pragma once

#include "cpu/gemm/line_kernels.h"
#include "cpu/gemm/matmul.h"

namespace capstan::cpu {

// A product of float or double whose result may be small beside a factor. It then waits for memory,
// and is shared out by what it reads. Each way returns false for a product that it does not suit.
template <typename T>
class ThinProduct {
 public:
  explicit ThinProduct(const MatrixProduct& product);

  // A few rows, or one column, whose factors both run along the depth. It has bits of its own.
  bool TryDots() const;
  // A transposed a, a long depth and a small result, as a weight's gradient has. So has this.
  bool TrySlices() const;
  // Up to `most_rows` times a large b that is not transposed. The bits are those of tiles.
  bool TryStreaming(int64_t most_rows) const;

 private:
  template <typename Multiply>
  void RunBySlices(int64_t depth, int64_t most_columns, const Multiply& multiply) const;

  const MatrixProduct& p_;
  int64_t b_bytes_;
  LineKernels<T> kernels_;
};

}  // namespace capstan::cpu
