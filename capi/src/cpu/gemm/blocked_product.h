#pragma once

#include "cpu/gemm/matmul.h"
#include "cpu/gemm/matmul_tiles.h"
#include "cpu/gemm/product_parts.h"

namespace capstan::cpu {

// A product of float or double, one block of b at a time. The block stays in the second-level
// cache while the rows of a pass it, and the next one is fetched meanwhile.
template <typename T>
class BlockedProduct {
 public:
  // Without `panels`, it reads the product's own b.
  explicit BlockedProduct(const MatrixProduct& product, const Panels& panels = {});

  // Whether b lies as well as packed panels would.
  static bool NeedsNoPanels(const MatrixProduct& product);

  void Run() const;
  void RunOnThisThread() const;

 private:
  // How c is cut into cells for the threads.
  struct Grid {
    int64_t bands;
    int64_t pieces;
  };

  bool ReadsInPlace(int64_t rows) const;
  bool CopiesA(int64_t columns) const;
  double CyclesFor(int64_t rows, int64_t columns) const;
  Grid GridFor(int64_t threads) const;
  Lookahead LookaheadAt(int64_t k, int64_t column, int64_t depth, int64_t columns) const;
  void RunCell(const MatrixProduct& band, int64_t first_column, int64_t end_column) const;
  void RunBand(const MatrixProduct& band, int64_t first_column, int64_t end_column) const;

  const MatrixProduct& p_;
  Panels panels_;
  TileKernels<T> kernels_;
};

}  // namespace capstan::cpu
