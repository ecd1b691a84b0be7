#include "ops/ragged/ragged_tensor.h"

#include "ops/ragged/row_splits.h"

namespace capstan {

RaggedTensor RaggedTensor::Of(const KernelContext& c, int ragged_rank) {
  RaggedTensor ragged{std::vector<Dims>(ragged_rank), c.input(ragged_rank)};
  for (int i = ragged_rank - 1; i >= 0; --i) {
    const int64_t items =
        i + 1 == ragged_rank ? ragged.values.dim(0) : std::ssize(ragged.splits[i + 1]) - 1;
    ragged.splits[i] = CheckedRowSplits(c.input(i), items, fmt::format("row splits {}", i));
  }
  return ragged;
}

void RaggedTensor::SetOutputs(KernelContext& c) const {
  const int ragged_rank = static_cast<int>(splits.size());
  for (int i = 0; i < ragged_rank; ++i)
    c.SetOutput(i, Tensor::OfInts(splits[i], c.output_dtype(i)));
  c.SetOutput(ragged_rank, values);
}

void CheckRagged(const ShapeContext& c, int ragged_rank) {
  for (int i = 0; i < ragged_rank; ++i) {
    Check(c.WithRank(i, 1)[0] != 0, "row splits {} is empty", i);
  }
  if (ragged_rank > 0) c.WithRankAtLeast(ragged_rank, 1);
}

void CheckEmptyRows(const Shape& shape, int64_t rows) {
  constexpr int64_t kMostEmptyRows = 1 << 24;
  Check(shape.NumElements() > 0 || rows <= kMostEmptyRows,
        "an empty tensor may have at most {} rows, got shape {}", kMostEmptyRows, shape);
}

std::vector<Dims> UniformSplits(const Dims& dims) {
  std::vector<Dims> levels;
  int64_t rows = 1;
  for (size_t axis = 1; axis < dims.size(); ++axis) {
    rows *= dims[axis - 1];
    CheckEmptyRows(dims, rows);
    Dims& splits = levels.emplace_back(rows + 1, 0);
    for (int64_t row = 0; row <= rows; ++row) splits[row] = row * dims[axis];
  }
  return levels;
}

Tensor ValueSplits(const Backward& b, int ragged_rank) {
  Tensor splits = b.input(0);
  for (int i = 1; i < ragged_rank; ++i) splits = Gather(b.input(i), splits);
  return splits;
}

}  // namespace capstan
