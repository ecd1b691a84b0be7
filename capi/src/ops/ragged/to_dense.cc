// Pads or cuts the rows of a ragged tensor to one length.

#include <algorithm>

#include "ops/array/indexing/indexing.h"
#include "ops/ragged/row_splits.h"
#include "runtime/frame.h"

namespace capstan {
namespace {

enum : uint8_t { kShape, kValues, kDefault, kFirstPartition };

const std::vector<std::string>& PartitionTypes(const Op& op) {
  return op.attr<std::vector<std::string>>("row_partition_types");
}

bool CountsRowsFirst(const Op& op) { return PartitionTypes(op)[0] == "FIRST_DIM_SIZE"; }

// The output's dimensions that the partitions cover: the rows, and each ragged one.
int OuterRank(const Op& op) {
  return static_cast<int>(PartitionTypes(op).size()) + (CountsRowsFirst(op) ? 0 : 1);
}

void CheckPartitions(const ShapeContext& c) {
  const auto& types = PartitionTypes(c.op());
  Check(std::ssize(types) == c.num_inputs() - kFirstPartition,
        "there are {} row partitions but {} types for them", c.num_inputs() - kFirstPartition,
        types.size());
  Check(OuterRank(c.op()) > 1, "a row partition must follow FIRST_DIM_SIZE");
  for (int i = 0; i < std::ssize(types); ++i) {
    const char* const other = i == 0 ? "FIRST_DIM_SIZE" : "VALUE_ROWIDS";
    Check(types[i] == "ROW_SPLITS" || types[i] == other,
          "the type of row partition {} must be ROW_SPLITS or {}, got '{}'", i, other, types[i]);
    c.WithRank(kFirstPartition + i, types[i] == "FIRST_DIM_SIZE" ? 0 : 1);
  }
}

void DenseShape(ShapeContext& c) {
  CheckPartitions(c);
  const Shape element = c.WithRankAtLeast(kValues, 1).Slice(1);
  const auto filled = Broadcast(c.shape(kDefault), element);
  Check(filled && filled->IsCompatibleWith(element),
        "default_value is {}, which does not broadcast to the elements of {}", c.input(kDefault),
        c.input(kValues));
  // A scalar, or a dimension of -1, leaves the size to the data.
  Shape asked = Shape::Unknown();
  if (auto dims = c.PartialInts(kShape); dims && c.WithRankAtMost(kShape, 1).rank() == 1) {
    for (int64_t& dim : *dims) {
      if (dim == kUnknownValue) dim = kUnknownDim;
      Check(dim >= kUnknownDim, "a dimension of shape must be -1 or more, got {}", dim);
    }
    asked = *dims;
  }
  const auto shape = Merge(asked, Shape::OfRank(OuterRank(c.op())).Concat(element));
  Check(shape.has_value(), "shape is {}, which does not fit {} with {} ragged dimension(s)", asked,
        c.input(kValues), OuterRank(c.op()) - 1);
  c.SetShape(0, *shape);
}

// For each item of one ragged dimension, the row that holds it.
Tensor RowsOfItems(const KernelContext& c, int partition, int64_t rows, int64_t items) {
  const Tensor& input = c.input(kFirstPartition + partition);
  const std::string name = fmt::format("row partition {}", partition);
  if (PartitionTypes(c.op())[partition] == "VALUE_ROWIDS") {
    Tensor ids = CheckedIndices(input, rows, name);
    Check(ids.size() == items && std::ranges::is_sorted(RowsIn(ids)),
          "{} must be {} sorted row ids", name, items);
    return ids;
  }
  const Dims splits = CheckedRowSplits(input, items, name);
  Check(std::ssize(splits) == rows + 1, "{} has {} rows, expected {}", name, splits.size() - 1,
        rows);
  Tensor ids = Tensor::Allocate(DType::kInt64, {items});
  for (int64_t row = 0; row < rows; ++row) {
    std::fill(ids.data<int64_t>() + splits[row], ids.data<int64_t>() + splits[row + 1], row);
  }
  return ids;
}

// The rows that a partition describes, or after the last one, the values.
int64_t RowsOfPartition(const KernelContext& c, int partition) {
  if (kFirstPartition + partition == c.num_inputs()) return c.input(kValues).dim(0);
  const Tensor& input = c.input(kFirstPartition + partition);
  if (PartitionTypes(c.op())[partition] == "ROW_SPLITS")
    return std::max<int64_t>(input.size() - 1, 0);
  if (partition == 0) return SizeFrom(c, kFirstPartition);
  const Tensor& outer = c.input(kFirstPartition + partition - 1);
  if (PartitionTypes(c.op())[partition - 1] == "VALUE_ROWIDS") return outer.size();
  return outer.size() == 0 ? 0 : outer.ToInts().back();
}

void ToDense(KernelContext& c) {
  Dims dims = c.output_shape(0).dims();
  int64_t rows = RowsOfPartition(c, 0);
  if (dims[0] < 0) dims[0] = rows;
  // Each item's row-major place among the dimensions so far, or -1 if it is cut off.
  Tensor places;
  for (int axis = 1; axis < OuterRank(c.op()); ++axis) {
    const int partition = CountsRowsFirst(c.op()) ? axis : axis - 1;
    const int64_t items = RowsOfPartition(c, partition + 1);
    const Tensor row_ids = RowsOfItems(c, partition, rows, items);
    const cpu::RowIndices row_of = RowsIn(row_ids);
    const Tensor inner_places = Tensor::Zeros(DType::kInt64, {items});
    auto* const columns = inner_places.data<int64_t>();
    int64_t longest = std::min<int64_t>(items, 1);
    for (int64_t i = 1; i < items; ++i) {
      if (row_of[i] == row_of[i - 1]) columns[i] = columns[i - 1] + 1;
      longest = std::max(longest, columns[i] + 1);
    }
    if (dims[axis] < 0) dims[axis] = longest;
    for (int64_t i = 0; i < items; ++i) {
      const int64_t row =
          axis > 1 ? RowsIn(places)[row_of[i]] : (row_of[i] < dims[0] ? row_of[i] : -1);
      const bool is_kept = row >= 0 && columns[i] < dims[axis];
      columns[i] = is_kept ? CheckedAdd(CheckedMultiply(row, dims[axis]), columns[i]) : -1;
    }
    places = inner_places;
    rows = items;
  }

  const FrameScope scope(EmptyFrame());
  Tensor dense = Call<"BroadcastTo">({c.input(kDefault), Ints(dims, DType::kInt64)});
  if (!dense.IsUnique()) dense = dense.Clone();
  const Tensor& values = c.input(kValues);
  if (dense.size() > 0) {
    cpu::ScatterRows(Combiner::kAssign, values, RowsIn(places),
                     values.shape().Slice(1).NumElements(), dense);
  }
  c.SetOutput(0, std::move(dense));
}

// The same op, on the values' numbers, tells which one each place of the output came from.
Gradients ToDenseGradient(const Backward& b) {
  const Tensor count = DimOf(b.input_like(kValues), 0);
  Tensors inputs = {Head(ShapeOf(b.grad(0)), Int(OuterRank(b.op()))), Iota(Int(0), count), count};
  for (int i = kFirstPartition; i < b.num_inputs(); ++i) inputs.push_back(b.input(i));
  const Tensor sources = Call<"RaggedTensorToTensor">(inputs, AttrsOf(b.op()));
  const Tensor sums = Call<"UnsortedSegmentSum">({b.grad(0), sources, count + Int(1)});
  return {{}, b.For(kValues, [&] { return Gather(sums, inputs[kValues]); }), b.For(kDefault, [&] {
            return SumLike(Gather(sums, count), b.input_like(kDefault));
          })};
}

}  // namespace

CAPSTAN_OP_FAMILY(RaggedToDense) {
  ops.Add(
         "RaggedTensorToTensor(shape: Tshape, values: T, default_value: T,"
         " row_partition_tensors: num_row_partition_tensors*Tindex) -> (result: T)"
         " [T: plain|string, Tindex: index, Tshape: index, num_row_partition_tensors: int >= 1,"
         " row_partition_types: list(string)]")
      .Shape(DenseShape)
      .Kernel(ToDense)
      .Gradient(Saves::Shapes(), ToDenseGradient);
}

}  // namespace capstan
