#pragma once

#include "cpu/gemm/bfloat16/pair_kernels.h"
#include "cpu/gemm/product_parts.h"

namespace capstan::cpu {

// Whether MatMul rounds this product's factors. Thin ones are bound by memory, and are left alone.
// It does not matter how the rows of a row-major a are cut.
bool SuitsBfloat16(const MatrixProduct& product);

// A float32 product whose factors are rounded to bfloat16, where HasBfloat16Products() and no size
// is 0. Denormal numbers count as zero.
class RoundedProduct {
 public:
  // Without `panels`, which PackStrips has filled, it reads the product's own b.
  explicit RoundedProduct(const MatrixProduct& product, const Panels& panels = {});

  // In words.
  static int64_t StripStrideFor(int64_t depth) { return SpacedOut((depth + 1) / 2 * kPairLanes); }
  static void PackStrips(const MatrixProduct& product, uint32_t* to);

  void Run() const;
  void RunOnThisThread() const { MultiplyPart({0, p_.rows}, {0, p_.columns}); }

 private:
  struct Span {
    int64_t size() const { return end - begin; }
    // Its `most` from `first` on, or what there is of them.
    Span Piece(int64_t first, int64_t most) const { return {first, std::min(first + most, end)}; }

    int64_t begin;
    int64_t end;
  };

  int64_t BandsFor(int64_t threads) const;
  FactorLines RowsOfA(Span rows, int64_t k) const;
  FactorLines ColumnsOfB(Span columns, int64_t k) const;
  const uint32_t* StripsAt(int64_t column, int64_t k) const;
  Lookahead LookaheadOfB(Span columns, int64_t k) const;
  void MultiplyPart(Span rows, Span columns) const;
  void MultiplyRows(WordFactors factors, Span rows, Span columns, int64_t k) const;

  const MatrixProduct& p_;
  const PairKernels& kernels_;
  const uint32_t* strips_;
  int64_t block_depth_;
  int64_t strip_stride_;
};

}  // namespace capstan::cpu
