// Ops on the groups of entries that agree in some axes: reductions, softmax and histograms.

#include <algorithm>
#include <cmath>

#include "ops/ragged/row_splits.h"
#include "ops/sparse/sparse_tensor.h"

namespace capstan {
namespace {

// For each axis of the output, that of the input, or -1 if it is a reduced one that is kept as 1.
Dims OutputAxes(const Op& op, const Dims& reduced, int rank) {
  Dims axes = FirstAxes(rank);
  for (const int64_t axis : reduced) axes[NormalizeAxis(axis, rank)] = -1;
  if (!op.attr<bool>("keep_dims"))
    axes.resize(std::ranges::remove(axes, -1).begin() - axes.begin());
  return axes;
}

Shape ReducedShape(const ShapeContext& c) {
  const Shape dense = CheckSparse(c, 0).dense;
  c.WithRankAtMost(3, 1);
  const std::optional<Dims> reduced = c.KnownInts(3);
  if (!reduced || !dense.has_rank()) {
    return Shape::OfRank(c.attr<bool>("keep_dims") ? dense.rank() : -1);
  }
  Dims dims = OutputAxes(c.op(), *reduced, dense.rank());
  for (int64_t& dim : dims) dim = dim < 0 ? 1 : dense[dim];
  return dims;
}

SparseTensor Reduced(const KernelContext& c, Combiner combiner) {
  const SparseTensor sparse = SparseTensor::Bounded(c, 0);
  const Dims axes = OutputAxes(c.op(), c.input(3).ToInts(), sparse.rank());
  Dims kept;
  for (const int64_t axis : axes) {
    if (axis >= 0) kept.push_back(axis);
  }
  const Coordinates entries = sparse.coordinates();
  const Groups groups = GroupBy(entries, kept);
  const Tensor indices =
      Tensor::Allocate(DType::kInt64, {std::ssize(groups.firsts), std::ssize(axes)});
  int64_t* next = indices.data<int64_t>();
  for (const int64_t first : groups.firsts) {
    for (const int64_t axis : axes) *next++ = axis < 0 ? 0 : entries[first][axis];
  }
  return {indices, ReduceGroups(combiner, sparse.values, groups), ReducedShape(c).dims()};
}

void SetDense(KernelContext& c, const SparseTensor& sparse) {
  c.SetOutput(0, cpu::ZerosOf(c.output_dtype(0), c.output_shape(0)));
  ScatterNdSlices(Combiner::kAssign, sparse.indices, sparse.values, c.output(0), false);
}

// With its reduced axes put back, the gradient broadcasts to the entries.
Gradients ReduceSumGradient(const Backward& b) {
  const Tensor& shape = b.input(2);
  const Tensor rank = CountOf(shape);
  const Tensor axes = Call<"FloorMod">({Reshape(b.input(3), Dims{-1, 1}), rank});
  const Tensor is_reduced = Call<"Any">({Call<"Equal">({axes, Iota(Int(0), rank)}), Int(0)});
  const Tensor grad = Reshape(b.grad(0), Select(is_reduced, Int(1, DType::kInt64), shape));
  return {{}, Call<"SparseDenseCwiseAdd">({b.input(0), ZerosFor(b.input_like(1)), shape, grad})};
}

OpBuilder AddReduction(OpTable& ops, const char* name, const char* dtypes, Combiner combiner) {
  const auto signature = [&](const char* suffix, const char* outputs) {
    return fmt::format(
        "SparseReduce{}{}(input_indices: int64, input_values: T, input_shape: int64,"
        " reduction_axes: int32) -> ({}) [keep_dims: bool = false, T: {}]",
        name, suffix, outputs, dtypes);
  };
  ops.Add(signature("Sparse", "output_indices: int64, output_values: T, output_shape: int64"))
      .Shape([](ShapeContext& c) { SetSparse(c, kUnknownDim, ReducedShape(c).rank()); })
      .Kernel([combiner](KernelContext& c) { Reduced(c, combiner).SetOutputs(c); })
      .LacksGradient();
  return ops.Add(signature("", "output: T"))
      .Shape([](ShapeContext& c) { c.SetShape(0, ReducedShape(c)); })
      .Kernel([combiner](KernelContext& c) { SetDense(c, Reduced(c, combiner)); });
}

void SoftmaxOfRows(KernelContext& c) {
  const Coordinates entries(c.input(0));
  const Groups rows = GroupBy(entries, FirstAxes(entries.rank - 1));
  const Tensor logits = Converted(c.input(1), DType::kFloat64);
  const Tensor peaks = ReduceGroups(Combiner::kMax, logits, rows);
  const Tensor shares = Tensor::Allocate(DType::kFloat64, logits.shape());
  double* const share = shares.data<double>();
  cpu::ParallelFor(entries.count, 32, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      share[i] = std::exp(logits.data<double>()[i] - peaks.data<double>()[rows.of_entry[i]]);
    }
  });
  const Tensor sums = ReduceGroups(Combiner::kSum, shares, rows);
  for (int64_t i = 0; i < entries.count; ++i) share[i] /= sums.data<double>()[rows.of_entry[i]];
  c.SetOutput(0, Converted(shares, c.output_dtype(0)));
}

// The rows are numbered as they occur, since the dense shape may have far more than fit in memory.
Gradients SoftmaxOfRowsGradient(const Backward& b) {
  const Tensor leading = Call<"StridedSlice">(
      {b.input(0), Ints({0, 0}), Ints({0, -1}), Ints({1, 1})}, {{"end_mask", 1}});
  const Tensor rows = CallAll<"UniqueV2">({leading, Ints({0})}, {{"out_idx", DType::kInt64}})[1];
  const Tensor terms = b.grad(0) * b.output(0);
  const Tensor sums = Call<"UnsortedSegmentSum">({terms, rows, CountOf(rows, DType::kInt64)});
  return {{}, terms - Gather(sums, rows) * b.output(0)};
}

// Empty weights stand for ones.
void CheckWeights(const ShapeContext& c, int values) {
  const int weights = c.num_inputs() - 1;
  if (c.input(weights).size() > 0) c.SameShape(values, weights);
}

// The weights of the values under `limit`, summed by value and, if there are `rows`, by row.
SparseTensor Counted(const KernelContext& c, int input, const std::optional<Positions>& rows,
                     int64_t limit) {
  const Tensor values = CheckedIndices(c.input(input), INT64_MAX, c.input_name(input));
  Positions kept;
  for (int64_t i = 0; i < values.size(); ++i) {
    if (RowsIn(values)[i] < limit) kept.push_back(i);
  }
  const Tensor bins = Tensor::Allocate(DType::kInt64, {std::ssize(kept), rows ? 2 : 1});
  int64_t* next = bins.data<int64_t>();
  for (const int64_t i : kept) {
    if (rows) *next++ = (*rows)[i];
    *next++ = RowsIn(values)[i];
  }
  const Groups groups = GroupBy(Coordinates(bins), FirstAxes(bins.dim(1)));
  const Tensor& weights = c.input(c.num_inputs() - 1);
  const bool is_binary = c.attr<bool>("binary_output");
  if (!is_binary && weights.size() > 0) {
    const Tensor terms = Picked(weights.Reshaped({weights.size()}), kept);
    return {Picked(bins, groups.firsts), ReduceGroups(Combiner::kSum, terms, groups), {}};
  }
  const Tensor counts = Tensor::Zeros(DType::kInt64, {std::ssize(groups.firsts)});
  for (const int64_t group : groups.of_entry) {
    int64_t& count = counts.data<int64_t>()[group];
    count = is_binary ? 1 : count + 1;
  }
  return {Picked(bins, groups.firsts), Converted(counts, weights.dtype()), {}};
}

// None for a vector, whose values are all counted together.
std::optional<Positions> RowsOfEntries(const KernelContext& c) {
  const SparseTensor sparse = SparseTensor::Bounded(c, 0);
  if (sparse.rank() == 1) return std::nullopt;
  const Coordinates entries = sparse.coordinates();
  Positions rows(entries.count);
  for (int64_t i = 0; i < entries.count; ++i) rows[i] = entries[i][0];
  return rows;
}

void SparseBincountShape(ShapeContext& c) {
  const Shape dense = CheckSparse(c, 0, 1).dense;
  const int64_t size = SizeFrom(c, 3);
  CheckWeights(c, 1);
  if (dense.has_rank()) c.SetShape(0, dense.rank() == 1 ? Shape{size} : Shape{dense[0], size});
}

void SetCounts(KernelContext& c, int input, const std::optional<Positions>& rows,
               int64_t row_count) {
  int64_t length = c.attr<int64_t>("maxlength");
  SparseTensor counts = Counted(c, input, rows, length < 0 ? INT64_MAX : length);
  if (length < 0) {
    length = std::max<int64_t>(c.attr<int64_t>("minlength"), 1);
    const Coordinates bins = counts.coordinates();
    for (int64_t i = 0; i < bins.count; ++i) length = std::max(length, bins[i][bins.rank - 1] + 1);
  }
  counts.shape = rows ? Dims{row_count, length} : Dims{length};
  counts.SetOutputs(c);
}

void DenseCountShape(ShapeContext& c) {
  c.WithRankAtLeast(0, 1);
  CheckWeights(c, 0);
  SetSparse(c, kUnknownDim, c.WithRankAtMost(0, 2).rank());
}

void DenseCount(KernelContext& c) {
  const Tensor& values = c.input(0);
  if (values.rank() == 1) return SetCounts(c, 0, std::nullopt, 1);
  SetCounts(c, 0, RowsOfValues(values.size(), values.dim(1)), values.dim(0));
}

void SparseCountShape(ShapeContext& c) {
  CheckWeights(c, 1);
  SetSparse(c, kUnknownDim, std::min(CheckSparse(c, 0, 1).dense.rank(), 2));
}

void SparseCount(KernelContext& c) { SetCounts(c, 1, RowsOfEntries(c), RowsIn(c.input(2))[0]); }

void RaggedCountShape(ShapeContext& c) {
  c.WithRank(0, 1);
  CheckWeights(c, 1);
  SetSparse(c, kUnknownDim, 2);
}

void RaggedCount(KernelContext& c) {
  const Dims splits = CheckedRowSplits(c.input(0), c.input(1).size(), c.input_name(0));
  SetCounts(c, 1, RowsOfValues(splits), std::ssize(splits) - 1);
}

void AddCount(OpTable& ops, const char* kind, const char* inputs, ShapeRule rule, KernelFn kernel) {
  ops.Add(fmt::format("{}CountSparseOutput({}, weights: output_type) -> (output_indices: int64,"
                      " output_values: output_type, output_dense_shape: int64) [T: index,"
                      " minlength: int >= -1 = -1, maxlength: int >= -1 = -1, binary_output: bool,"
                      " output_type: index|float32|float64]",
                      kind, inputs))
      .Shape(std::move(rule))
      .Kernel(std::move(kernel))
      .LacksGradient();
}

}  // namespace

CAPSTAN_OP_FAMILY(SparseReductions) {
  AddReduction(ops, "Sum", "numeric", Combiner::kSum).Gradient(Saves::Shapes(), ReduceSumGradient);
  AddReduction(ops, "Max", "real", Combiner::kMax).LacksGradient();

  ops.Add(
         "SparseSoftmax(sp_indices: int64, sp_values: T, sp_shape: int64) -> (output: T)"
         " [T: floating]")
      .Shape([](ShapeContext& c) { c.SetShape(0, {CheckSparse(c, 0, 2).count}); })
      .Kernel(SoftmaxOfRows)
      .Gradient(Saves::Output(0), SoftmaxOfRowsGradient);

  ops.Add(
         "SparseBincount(indices: int64, values: Tidx, dense_shape: int64, size: Tidx, weights: T)"
         " -> (output: T) [Tidx: index, T: numeric, binary_output: bool = false]")
      .Shape(SparseBincountShape)
      .Kernel([](KernelContext& c) {
        SetDense(c, Counted(c, 1, RowsOfEntries(c), c.input(3).ToInt()));
      })
      .LacksGradient();

  AddCount(ops, "Dense", "values: T", DenseCountShape, DenseCount);
  AddCount(ops, "Sparse", "indices: int64, values: T, dense_shape: int64", SparseCountShape,
           SparseCount);
  AddCount(ops, "Ragged", "splits: int64, values: T", RaggedCountShape, RaggedCount);
}

}  // namespace capstan
