#pragma once

#include <cstdint>
#include <span>

#include "core/tensor.h"

namespace capstan::cpu {

// A sparse matrix as a list of terms, sorted by row, each with one of `weights`.
struct SparseRows {
  std::span<const int64_t> rows;
  std::span<const int64_t> columns;
  Tensor weights;
};

// The product of `sparse` and the matrix `dense`, of one wide numeric dtype. The indices are
// already checked. Rows of `out` that have no term are left as they are.
void SumWeightedRows(const SparseRows& sparse, const Tensor& dense, const Tensor& out);

}  // namespace capstan::cpu
