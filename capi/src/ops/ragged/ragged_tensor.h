#pragma once

#include <vector>

#include "ops/array/indexing/indexing.h"  // IWYU pragma: export

namespace capstan {

// Values, cut into rows by the last splits, which are cut into rows by the ones before.
struct RaggedTensor {
  // The first `ragged_rank` inputs are the splits, and the next one is the values. Fails unless
  // each level's splits cover the next level.
  static RaggedTensor Of(const KernelContext& c, int ragged_rank);

  int64_t rows() const { return splits.empty() ? values.dim(0) : std::ssize(splits[0]) - 1; }
  // Sets the splits and then the values.
  void SetOutputs(KernelContext& c) const;

  std::vector<Dims> splits;
  Tensor values;
};

// For shape rules: checks the ranks of the inputs that RaggedTensor::Of reads.
void CheckRagged(const ShapeContext& c, int ragged_rank);

// An empty tensor can claim any number of rows for free. This fails if there are too many to give
// memory to each.
void CheckEmptyRows(const Shape& shape, int64_t rows);

// The splits that stand for the axes of `dims` after the first.
std::vector<Dims> UniformSplits(const Dims& dims);

// For the gradient rule of such an op: where in the values each outermost row begins, and then
// where the last one ends.
Tensor ValueSplits(const Backward& b, int ragged_rank);

}  // namespace capstan
