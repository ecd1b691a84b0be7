// Ops that write slices to places given by index tuples.

#include <algorithm>

#include "ops/array/indexing/indexing.h"

namespace capstan {
namespace {

// These pass the call's bad_indices_policy on.
Tensor Pick(const Backward& b, const Tensor& from, const Tensor& indices) {
  const bool is_unsigned = indices.dtype() == DType::kUInt16;
  return Call<"GatherNd">({from, is_unsigned ? Cast(indices, DType::kInt32) : indices},
                          AttrsOf(b.op()));
}

Tensor Overwrite(const Backward& b, const Tensor& tensor, const Tensor& updates) {
  return Call<"TensorScatterUpdate">({tensor, b.input(1), updates}, AttrsOf(b.op()));
}

// Of several updates to one place, only the last reaches the output.
Tensor SurvivingUpdatesGradient(const Backward& b) {
  const Tensor& indices = b.input(1);
  const Tensor shape = ShapeOf(indices);
  const Tensor tuples = Head(shape, Int(-1));
  const Tensor count = Reshape(ProductOf(tuples), Dims{});
  const Tensor tickets = Reshape(Iota(Int(0), count), tuples);
  const Tensor places = Head(ShapeOf(b.input_like(0)), Tail(shape, Int(-1)));
  // The added axis keeps the tensor from being a scalar when the tuples are empty.
  const Tensor column = ExpandDims(tickets, -1);
  const Tensor winners = Overwrite(b, Call<"Fill">({Concat({places, Ints({1})}), Int(0)}), column);
  const Tensor survives = Reshape(Call<"Equal">({Pick(b, winners, indices), column}), tuples);
  return ReshapeLike(Masked(survives, Pick(b, b.grad(0), indices)), b.input_like(2));
}

Gradients UpdateGradient(const Backward& b) {
  return {b.For(0, [&] { return Overwrite(b, b.grad(0), ZerosFor(b.input_like(2))); }),
          {},
          b.For(2, [&] { return SurvivingUpdatesGradient(b); })};
}

Gradients AddGradient(const Backward& b) {
  return {b.grad(0), {}, b.For(2, [&] { return Pick(b, b.grad(0), b.input(1)); })};
}

Gradients SubtractGradient(const Backward& b) {
  return {b.grad(0), {}, b.For(2, [&] { return -Pick(b, b.grad(0), b.input(1)); })};
}

// Ties share the gradient equally.
Gradients ExtremeGradient(const Backward& b) {
  const Tensor& indices = b.input(1);
  const Tensor kept = OnesWhereEqual(b.input(0), b.output(0));
  const Tensor taken = OnesWhereEqual(b.input(2), Pick(b, b.output(0), indices));
  const Tensor share =
      b.grad(0) / Call<"TensorScatterAdd">({kept, indices, taken}, AttrsOf(b.op()));
  return {b.For(0, [&] { return share * kept; }), {}, b.For(2, [&] {
            return Pick(b, share, indices) * taken;
          })};
}

OpBuilder AddTensorScatter(OpTable& ops, std::string_view name, Combiner combiner,
                           std::string_view dtypes, std::string_view index_dtypes = "index") {
  return ops
      .Add(fmt::format("TensorScatter{}(tensor: T, indices: Tindices, updates: T) -> (output: T) "
                       "[T: {}, Tindices: {}, bad_indices_policy: string = '']",
                       name, dtypes, index_dtypes))
      .Shape([](ShapeContext& c) {
        IgnoresBadIndices(c.op());
        CheckNdUpdates(c.shape(0), c.shape(1), c.shape(2));
        c.SetShape(0, c.shape(0));
      })
      .Kernel([combiner](KernelContext& c) {
        ScatterNdSlices(combiner, c.input(1), c.input(2), OutputCopyOf(c, 0),
                        IgnoresBadIndices(c.op()));
      });
}

// SparseToDense takes a scalar or a vector of indices as short for a matrix of one column.
Shape SparseIndicesShape(const Shape& indices) {
  if (!indices.has_rank()) return Shape::OfRank(2);
  return {indices.rank() > 0 ? indices[0] : 1, indices.rank() > 1 ? indices[1] : 1};
}

void SparseToDenseShape(ShapeContext& c) {
  const Shape indices = SparseIndicesShape(c.WithRankAtMost(0, 2));
  const Shape dense = c.ShapeFrom(1);
  Check(DimsAgree(indices[1], dense.rank()), "sparse_indices is {}, but output_shape is {}",
        c.input(0), dense);
  const Shape& values = c.WithRankAtMost(2, 1);
  Check(values.IsScalar() || DimsAgree(values[0], indices[0]),
        "sparse_values is {}, but sparse_indices is {}", c.input(2), c.input(0));
  c.WithRank(3, 0);
  c.SetShape(0, dense);
}

void SparseToDense(KernelContext& c) {
  const Tensor& out = c.Allocate(0);
  const Tensor positions =
      NdPositions(c.input(0).Reshaped(SparseIndicesShape(c.shape(0))), out.shape(), false);
  const cpu::RowIndices rows = RowsIn(positions);
  if (c.attr<bool>("validate_indices")) {
    const auto bad = std::ranges::adjacent_find(rows, std::greater_equal());
    Check(bad == rows.end(), "index {} of sparse_indices is repeated or out of order",
          bad - rows.begin() + 1);
  }
  cpu::Fill(c.input(3), Strided::Of(out));
  cpu::ScatterRows(Combiner::kAssign, c.input(2), rows, 1, out);
}

Gradients SparseToDenseGradient(const Backward& b) {
  // The output may be a scalar: its indices have no elements to count, and GatherNd needs an axis.
  const Tensor count = Head(Concat({ShapeOf(b.input(0)), Ints({1})}), Int(1));
  const Tensor given = Reshape(b.input(0), Concat({count, ShapeOf(b.input(1))}));
  const Tensor indices = Call<"Pad">({given, Reshape(Ints({0, 0, 1, 0}), {2, 2})});
  const Tensor grad = ExpandDims(b.grad(0), 0);
  const Tensor picked = Call<"GatherNd">({grad, indices});
  const auto rest = [&] {
    return SumAll(Call<"TensorScatterUpdate">({grad, indices, ZerosFor(picked)}));
  };
  return {{}, {}, b.For(2, [&] { return SumLike(picked, b.input_like(2)); }), b.For(3, rest)};
}

}  // namespace

CAPSTAN_OP_FAMILY(Scatter) {
  ops.Add(
         "ScatterNd(indices: Tindices, updates: T, shape: Tindices) -> (output: T) "
         "[T: plain, Tindices: int16|index, bad_indices_policy: string = '']")
      .Shape([](ShapeContext& c) {
        IgnoresBadIndices(c.op());
        c.SetShape(0, c.ShapeFrom(2));
        CheckNdUpdates(c.output_shape(0), c.shape(0), c.shape(1));
      })
      .Kernel(Widened([](KernelContext& c) {
        c.SetOutput(0, cpu::ZerosOf(c.output_dtype(0), c.output_shape(0)));
        ScatterNdSlices(Combiner::kSum, c.input(0), c.input(1), c.output(0),
                        IgnoresBadIndices(c.op()));
      }))
      .Gradient(Saves::Shapes(),
                [](const Backward& b) { return Gradients{{}, Pick(b, b.grad(0), b.input(0))}; });
  AddTensorScatter(ops, "Update", Combiner::kAssign, "type", "int16|uint16|index")
      .Gradient(Saves::Shapes(), UpdateGradient);
  AddTensorScatter(ops, "Add", Combiner::kSum, "plain").Gradient(Saves::Shapes(), AddGradient);
  AddTensorScatter(ops, "Sub", Combiner::kSubtract, "numeric")
      .Gradient(Saves::Shapes(), SubtractGradient);
  AddTensorScatter(ops, "Max", Combiner::kMax, "real|bool")
      .Gradient(Saves::Input(0, 2) | Saves::Output(0), ExtremeGradient);
  AddTensorScatter(ops, "Min", Combiner::kMin, "real|bool")
      .Gradient(Saves::Input(0, 2) | Saves::Output(0), ExtremeGradient);
  ops.Add(
         "SparseToDense(sparse_indices: Tindices, output_shape: Tindices, sparse_values: T, "
         "default_value: T) -> (dense: T) [validate_indices: bool = true, T: type, Tindices: "
         "index]")
      .Shape(SparseToDenseShape)
      .Kernel(SparseToDense)
      .Gradient(Saves::Shapes(), SparseToDenseGradient);
}

}  // namespace capstan
