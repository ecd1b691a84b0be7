// Ops that move the entries of sparse tensors, and leave their values alone.

#include <algorithm>
#include <utility>

#include "ops/ragged/ragged_tensor.h"
#include "ops/sparse/sparse_tensor.h"

namespace capstan {
namespace {

void ReorderShape(ShapeContext& c) {
  const SparseSizes sizes = CheckSparse(c, 0);
  SetSparse(c, sizes.count, sizes.dense.rank());
}

Gradients ReorderGradient(const Backward& b) {
  const Tensor& values = b.input_like(1);
  const Tensor tickets = CallAll<"SparseReorder">({b.input(0), TicketsFor(values), b.input(2)})[1];
  return {{}, SumByTicket(b.grad(1), tickets, values)};
}

void ReshapeShape(ShapeContext& c) {
  const int64_t rank = c.WithRank(2, 1)[0];
  c.SetShape(0, {CheckSparse(c, {0, -1, 1}).count, rank});
  c.SetShape(1, {rank});
}

// `asked`, with the dimension that it leaves open worked out.
Dims ResolvedShape(const Dims& from, const Dims& asked) {
  Dims dims = asked;
  int64_t* const open = std::ranges::find(dims, -1);
  if (open != dims.end()) *open = 1;
  Check(Shape(dims).IsFullyKnown(), "new_shape is {}; only one dimension may be negative, as -1",
        asked);
  const int64_t size = Shape(from).NumElements();
  const int64_t given = Shape(dims).NumElements();
  Check(open != dims.end() ? given > 0 && size % given == 0 : size == given,
        "cannot reshape a sparse tensor of shape {} to {}", from, asked);
  if (open != dims.end()) *open = size / given;
  return dims;
}

void ReshapeEntries(KernelContext& c) {
  const Dims from = c.input(1).ToInts();
  const Dims to = ResolvedShape(from, c.input(2).ToInts());
  c.SetOutput(1, Tensor::OfInts(to, DType::kInt64));
  if (from == to) return c.SetOutput(0, c.input(0));
  const SparseTensor sparse = SparseTensor::Bounded(c, {0, -1, 1});
  const Coordinates in = sparse.coordinates();
  const Coordinates out(c.Allocate(0));
  if (out.rank == 0) return;
  cpu::ParallelFor(in.count, 16 * out.rank, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      int64_t place = 0;
      for (int64_t axis = 0; axis < in.rank; ++axis) place = place * from[axis] + in[i][axis];
      for (int64_t axis = out.rank - 1; axis > 0; --axis) {
        out[i][axis] = place % to[axis];
        place /= to[axis];
      }
      out[i][0] = place;
    }
  });
}

SparseInputs ConcatPart(const ShapeContext& c, int i) {
  const int count = c.num_inputs() / 3;
  return {i, count + i, 2 * count + i};
}

void ConcatShape(ShapeContext& c) {
  int64_t total = 0;
  Shape common = Shape::Unknown();
  for (int i = 0; i < c.num_inputs() / 3; ++i) {
    const auto [count, dense] = CheckSparse(c, ConcatPart(c, i), 1);
    total = AddDims(total, count);
    if (!dense.has_rank()) continue;
    const int axis = NormalizeAxis(c.attr<int64_t>("concat_dim"), dense.rank());
    const std::optional<Shape> merged = Merge(common, WithDim(dense, axis, kUnknownDim));
    Check(merged.has_value(), "tensor {} has shape {}, and those before it {}", i, dense, common);
    common = *merged;
  }
  SetSparse(c, total, common.rank());
}

void ConcatEntries(KernelContext& c) {
  std::vector<SparseTensor> parts(c.num_inputs() / 3);
  for (int i = 0; i < std::ssize(parts); ++i) parts[i] = SparseTensor::Bounded(c, ConcatPart(c, i));
  SparseTensor whole = Joined(parts);
  const int axis = NormalizeAxis(c.attr<int64_t>("concat_dim"), whole.rank());
  const Coordinates entries = whole.coordinates();
  whole.shape[axis] = 0;
  int64_t next = 0;
  for (const SparseTensor& part : parts) {
    const int64_t offset = whole.shape[axis];
    whole.shape[axis] = CheckedAdd(offset, part.shape[axis]);
    for (const int64_t end = next + part.count(); next < end; ++next) entries[next][axis] += offset;
  }
  whole.Sorted().SetOutputs(c);
}

void SplitShape(ShapeContext& c) {
  c.WithRank(0, 0);
  const Shape dense = CheckSparse(c, 1, 1).dense;
  const int parts = c.num_outputs() / 3;
  if (const std::optional<int> axis = AxisFrom(c, 0, dense.rank())) {
    Check(dense[*axis] < 0 || dense[*axis] >= parts, "cannot split axis {} of {} into {} parts",
          *axis, dense, parts);
  }
  for (int i = 0; i < parts; ++i) SetSparse(c, kUnknownDim, dense.rank(), i, parts);
}

// The first parts are one longer, as many as it takes to use up the axis.
void SplitEntries(KernelContext& c) {
  const SparseTensor whole = SparseTensor::Bounded(c, 1);
  const int axis = NormalizeAxis(c.input(0).ToInt(), whole.rank());
  const int parts = c.num_outputs() / 3;
  Positions starts(parts + 1, 0);
  for (int i = 0; i < parts; ++i) {
    starts[i + 1] = starts[i] + whole.shape[axis] / parts + (i < whole.shape[axis] % parts ? 1 : 0);
  }
  std::vector<Positions> members(parts);
  const Coordinates entries = whole.coordinates();
  for (int64_t i = 0; i < entries.count; ++i) {
    members[std::ranges::upper_bound(starts, entries[i][axis]) - starts.begin() - 1].push_back(i);
  }
  for (int i = 0; i < parts; ++i) {
    SparseTensor part = whole.Entries(members[i]);
    const Coordinates moved = part.coordinates();
    for (int64_t k = 0; k < moved.count; ++k) moved[k][axis] -= starts[i];
    part.shape[axis] = starts[i + 1] - starts[i];
    part.SetOutputs(c, i, parts);
  }
}

Gradients SplitGradient(const Backward& b) {
  const int parts = b.num_outputs() / 3;
  const Tensor& values = b.input_like(2);
  const Tensors split = CallAll<"SparseSplit">(
      {b.input(0), b.input(1), TicketsFor(values), b.input(3)}, AttrsOf(b.op()));
  Tensors grads;
  Tensors tickets;
  for (int i = parts; i < 2 * parts; ++i) {
    grads.push_back(b.grad(i));
    tickets.push_back(split[i]);
  }
  return {{}, {}, SumByTicket(Concat(grads), Concat(tickets), values)};
}

void SliceShape(ShapeContext& c) {
  const int rank = CheckSparse(c, 0).dense.rank();
  c.ShapeFrom(4);
  c.SameShape(2, 3);
  c.SameShape(2, 4);
  SetSparse(c, kUnknownDim, rank);
}

// A start may be far below zero, so distances from it are unsigned.
uint64_t DistanceFrom(int64_t start, int64_t index) { return static_cast<uint64_t>(index) - start; }

void SliceEntries(KernelContext& c) {
  const SparseTensor whole = SparseTensor::Bounded(c, 0);
  const Dims start = c.input(3).ToInts();
  Dims size = c.input(4).ToInts();
  for (int axis = 0; axis < whole.rank(); ++axis) {
    const uint64_t left = DistanceFrom(start[axis], std::max(start[axis], whole.shape[axis]));
    size[axis] = static_cast<int64_t>(std::min<uint64_t>(size[axis], left));
  }
  const Coordinates entries = whole.coordinates();
  Positions inside;
  for (int64_t i = 0; i < entries.count; ++i) {
    int axis = 0;
    while (axis < entries.rank && entries[i][axis] >= start[axis] &&
           DistanceFrom(start[axis], entries[i][axis]) < static_cast<uint64_t>(size[axis])) {
      ++axis;
    }
    if (axis == entries.rank) inside.push_back(i);
  }
  SparseTensor part = whole.Entries(inside);
  const Coordinates moved = part.coordinates();
  for (int64_t i = 0; i < moved.count; ++i) {
    for (int axis = 0; axis < moved.rank; ++axis) moved[i][axis] -= start[axis];
  }
  part.shape = size;
  part.SetOutputs(c);
}

void SliceGradShape(ShapeContext& c) {
  const Shape input = c.WithRank(1, 2);
  const Shape output = c.WithRank(3, 2);
  Check(DimsAgree(c.WithRank(0, 1)[0], output[0]), "backprop_val_grad is {}, output_indices is {}",
        c.input(0), c.input(3));
  Check(DimsAgree(input[1], output[1]) && DimsAgree(input[1], c.WithRank(2, 1)[0]),
        "the ranks differ: input_indices is {}, input_start is {}, output_indices is {}",
        c.input(1), c.input(2), c.input(3));
  c.SetShape(0, {input[0]});
}

void SliceGrad(KernelContext& c) {
  CheckEmptyRows(c.shape(1), c.shape(1)[0]);
  const Tensor unmoved = c.input(3).Clone();
  const Coordinates kept(unmoved);
  const int64_t* start = c.input(2).data<int64_t>();
  for (int64_t i = 0; i < kept.count; ++i) {
    for (int64_t axis = 0; axis < kept.rank; ++axis) {
      kept[i][axis] = CheckedAdd(kept[i][axis], start[axis]);
    }
  }
  const Positions matches = Matches(Coordinates(c.input(1)), kept);
  Check(std::ssize(matches) - std::ranges::count(matches, -1) == kept.count,
        "output_indices are not a slice of input_indices");
  c.SetOutput(0, Picked(c.input(0), matches));
}

Gradients SliceGradGradient(const Backward& b) {
  const Tensor tickets =
      Call<"SparseSliceGrad">({TicketsFor(b.input_like(0)), b.input(1), b.input(2), b.input(3)});
  return SumByTicket(b.grad(0), tickets, b.input_like(0));
}

void FillRowsShape(ShapeContext& c, int64_t count, int64_t rows) {
  c.WithRank(3, 0);
  c.SetShape(1, {kUnknownDim});
  c.SetShape(2, {rows});
  c.SetShape(3, {count});
}

void FillSparseRowsShape(ShapeContext& c) {
  const auto [count, dense] = CheckSparse(c, 0, 1);
  c.SetShape(0, {kUnknownDim, dense.rank()});
  FillRowsShape(c, count, dense[0]);
}

void FillRaggedRowsShape(ShapeContext& c) {
  c.WithRank(0, 1);
  c.WithRank(1, 1);
  c.SetShape(0, {kUnknownDim});
  FillRowsShape(c, c.SameShape(0, 1)[0], SizeFrom(c, 2));
}

// A ragged tensor's row ids are indices with one column.
void FillEmptyRows(KernelContext& c) {
  const Tensor matrix = c.input(0).Reshaped({c.shape(0)[0], c.shape(0).Slice(1).NumElements()});
  const Coordinates entries(matrix);
  const int64_t rows = c.output_shape(2)[0];
  CheckRows(entries, rows, c.input_name(0));
  // First the length of each row, and then the place for its next entry.
  const Tensor per_row = Tensor::Zeros(DType::kInt64, {rows});
  int64_t* const next = per_row.data<int64_t>();
  for (int64_t i = 0; i < entries.count; ++i) ++next[entries[i][0]];
  bool* const is_empty = c.Allocate(2).data<bool>();
  int64_t total = 0;
  for (int64_t row = 0; row < rows; ++row) {
    is_empty[row] = next[row] == 0;
    total += std::max<int64_t>(std::exchange(next[row], total), 1);
  }
  const std::span<int64_t> places = c.Allocate(3).elements<int64_t>();
  for (int64_t i = 0; i < entries.count; ++i) places[i] = next[entries[i][0]]++;
  if (total == entries.count && std::ranges::is_sorted(places)) {
    c.SetOutput(0, c.input(0));
    return c.SetOutput(1, c.input(1));
  }

  Positions sources(total, -1);
  for (int64_t i = 0; i < entries.count; ++i) sources[places[i]] = i;
  c.SetOutput(0, Picked(c.input(0), sources));
  for (int64_t row = 0; row < rows; ++row) {
    if (is_empty[row]) c.output(0).data<int64_t>()[next[row] * entries.rank] = row;
  }
  const Tensor& values = c.Allocate(1, {total});
  cpu::Fill(c.input(3), Strided::Of(values));
  cpu::GatherRows(c.input(1), AxisSplit::Of(c.shape(1).dims(), 0), sources, values);
}

Gradients FillRowsGradient(const Backward& b) {
  const Tensors parts = CallAll<"SparseFillEmptyRowsGrad">({b.output(3), b.grad(1)});
  return {{}, parts[0], {}, parts[1]};
}

void FillRowsGradShape(ShapeContext& c) {
  c.WithRank(1, 1);
  c.SetShape(0, c.WithRank(0, 1));
  c.SetShape(1, Shape());
}

void FillRowsGrad(KernelContext& c) {
  const Tensor& grad = c.input(1);
  const Tensor places = CheckedIndices(c.input(0), grad.size(), c.input_name(0));
  c.SetOutput(0, Picked(grad, RowsIn(places)));
  // One group, of the places that the default went to.
  Groups defaults{Positions(grad.size(), 0), {0}};
  for (const int64_t place : RowsIn(places)) defaults.of_entry[place] = -1;
  c.SetOutput(1, ReduceGroups(Combiner::kSum, grad, defaults).Reshaped(Shape()));
}

Gradients FillRowsGradGradient(const Backward& b) {
  const Tensor places = ExpandDims(b.input(0), -1);
  const Tensor defaults = Call<"TensorScatterUpdate">(
      {BroadcastLike(b.grad(1), b.input_like(1)), places, ZerosFor(b.output_like(0))});
  return {{}, Call<"TensorScatterAdd">({defaults, places, b.grad(0)})};
}

void AddFillEmptyRows(OpTable& ops, const std::string& name, const char* operands, ShapeRule rule) {
  ops.Add(name + operands + ", empty_row_indicator: bool, reverse_index_map: int64) [T: type]")
      .Shape(std::move(rule))
      .Kernel(FillEmptyRows)
      .Gradient(Saves::Shapes(), FillRowsGradient);
  ops.Add(name +
          "Grad(reverse_index_map: int64, grad_values: T) -> (d_values: T, d_default_value: T)"
          " [T: numeric]")
      .Shape(FillRowsGradShape)
      .Kernel(FillRowsGrad)
      .Gradient(Saves::Shapes(), FillRowsGradGradient);
}

}  // namespace

CAPSTAN_OP_FAMILY(SparseRearranging) {
  ops.Add(
         "SparseReorder(input_indices: int64, input_values: T, input_shape: int64) ->"
         " (output_indices: int64, output_values: T) [T: type]")
      .Shape(ReorderShape)
      .Kernel([](KernelContext& c) { SparseTensor::Of(c, 0).Sorted().SetOutputs(c); })
      .Gradient(Saves::Shapes(), ReorderGradient);

  ops.Add(
         "SparseReshape(input_indices: int64, input_shape: int64, new_shape: int64) ->"
         " (output_indices: int64, output_shape: int64)")
      .Shape(ReshapeShape)
      .Kernel(ReshapeEntries);

  // TensorFlow stops gradients here, so the models that it trained count on that.
  ops.Add(
         "SparseConcat(indices: N*int64, values: N*T, shapes: N*int64) -> (output_indices: int64,"
         " output_values: T, output_shape: int64) [concat_dim: int, N: int >= 2, T: type]")
      .Shape(ConcatShape)
      .Kernel(ConcatEntries)
      .NotDifferentiable();

  ops.Add(
         "SparseSplit(split_dim: int64, indices: int64, values: T, shape: int64) ->"
         " (output_indices: num_split*int64, output_values: num_split*T,"
         " output_shape: num_split*int64) [num_split: int >= 1, T: type]")
      .Shape(SplitShape)
      .Kernel(SplitEntries)
      .Gradient(Saves::Shapes(), SplitGradient);

  ops.Add(
         "SparseSlice(indices: int64, values: T, shape: int64, start: int64, size: int64) ->"
         " (output_indices: int64, output_values: T, output_shape: int64) [T: type]")
      .Shape(SliceShape)
      .Kernel(SliceEntries)
      .Gradient(Saves::Shapes(), [](const Backward& b) -> Gradients {
        return {{}, Call<"SparseSliceGrad">({b.grad(1), b.input(0), b.input(3), b.output(0)})};
      });

  ops.Add(
         "SparseSliceGrad(backprop_val_grad: T, input_indices: int64, input_start: int64,"
         " output_indices: int64) -> (val_grad: T) [T: numeric]")
      .Shape(SliceGradShape)
      .Kernel(SliceGrad)
      .Gradient(Saves::Shapes(), SliceGradGradient);

  AddFillEmptyRows(ops, "SparseFillEmptyRows",
                   "(indices: int64, values: T, dense_shape: int64, default_value: T) ->"
                   " (output_indices: int64, output_values: T",
                   FillSparseRowsShape);
  AddFillEmptyRows(ops, "RaggedFillEmptyRows",
                   "(value_rowids: int64, values: T, nrows: int64, default_value: T) ->"
                   " (output_value_rowids: int64, output_values: T",
                   FillRaggedRowsShape);
}

}  // namespace capstan
