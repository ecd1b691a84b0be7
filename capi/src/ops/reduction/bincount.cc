// Histograms of small non-negative integers.

#include "ops/array/indexing/indexing.h"
#include "ops/ragged/row_splits.h"

namespace capstan {
namespace {

// DenseBincount counts each row of a matrix apart, and has binary_output. Bincount does neither.
bool IsDense(const Op& op) { return op.def().IndexOf("binary_output") >= 0; }
bool IsBinary(const Op& op) { return IsDense(op) && op.attr<bool>("binary_output"); }

void BincountShape(ShapeContext& c) {
  const int64_t size = SizeFrom(c, 1);
  if (c.input(2).size() > 0) c.SameShape(0, 2);
  const int rank = IsDense(c.op()) ? c.WithRankAtMost(0, 2).rank() : 1;
  if (rank >= 0) c.SetShape(0, rank == 2 ? Shape{c.shape(0)[0], size} : Shape{size});
}

void RaggedBincountShape(ShapeContext& c) {
  const int64_t splits = c.WithRank(0, 1)[0];
  if (c.input(3).size() > 0) c.SameShape(1, 3);
  c.SetShape(0, {splits > 0 ? splits - 1 : kUnknownDim, SizeFrom(c, 2)});
}

// The values are input `first`, and the size and the weights follow them. Those of row r of the
// output begin at start_of(r).
template <typename StartOf>
void Count(KernelContext& c, int first, const StartOf& start_of) {
  const Tensor values = CheckedIndices(c.input(first), INT64_MAX, c.input_name(first));
  const Tensor& out = c.AllocateZeros(0);
  const int64_t size = out.dim(-1);
  const Tensor bins = Tensor::Allocate(DType::kInt64, {values.size()});
  for (int64_t i = 0, row = 0; i < values.size(); ++row) {
    for (const int64_t value : RowsIn(values).subspan(i, start_of(row + 1) - i)) {
      bins.data<int64_t>()[i++] = value < size ? row * size + value : -1;
    }
  }
  const bool is_binary = IsBinary(c.op());
  const Tensor weights = is_binary || c.input(first + 2).size() == 0
                             ? cpu::IdentityOf(Combiner::kProduct, out.dtype())
                             : c.input(first + 2);
  cpu::ScatterRows(is_binary ? Combiner::kAssign : Combiner::kSum, weights, RowsIn(bins), 1, out);
}

void Bincount(KernelContext& c) {
  const int64_t width = c.output_shape(0).rank() == 2 ? c.input(0).dim(1) : c.input(0).size();
  Count(c, 0, [&](int64_t row) { return row * width; });
}

void RaggedBincount(KernelContext& c) {
  const Dims splits = CheckedRowSplits(c.input(0), c.input(1).size(), c.input_name(0));
  Count(c, 1, [&](int64_t row) { return splits[row]; });
}

// Each weight gets the gradient of its bin, or of an added bin of zero if its value is too large.
Tensor WithBinOfZero(const Tensor& rows) {
  return Call<"Pad">({rows, Reshape(Ints({0, 0, 0, 1}), Dims{2, 2})});
}

// Empty weights stand for ones, and take none of it.
Tensor ForWeights(const Tensor& picked, const Tensor& weights) {
  return ReshapeLike(Head(Reshape(picked, Dims{-1}), CountOf(weights)), weights);
}

Gradients BincountGradient(const Backward& b) {
  if (IsBinary(b.op())) return {};
  const Tensor shape = ShapeOf(b.grad(0));
  const Tensor rows = ProductOf(Head(shape, Int(-1)));
  const Tensor padded = WithBinOfZero(Reshape(b.grad(0), Concat({rows, Tail(shape, Int(-1))})));
  const Tensor bins =
      Reshape(Call<"Minimum">({b.input(0), b.input(1)}), Concat({rows, Ints({-1})}));
  const Tensor picked = Call<"GatherV2">({padded, bins, Int(1)}, {{"batch_dims", 1}});
  return {{}, {}, ForWeights(picked, b.input_like(2))};
}

Gradients RaggedBincountGradient(const Backward& b) {
  if (IsBinary(b.op())) return {};
  const Tensor bins = Cast(Call<"Minimum">({b.input(1), b.input(2)}), DType::kInt64);
  const Tensor places = Cast(Iota(Int(0), CountOf(bins)), DType::kInt64);
  const Tensor rows =
      Call<"UpperBound">({ExpandDims(Tail(b.input(0), Int(1)), 0), ExpandDims(places, 0)},
                         {{"out_type", DType::kInt64}});
  const Tensor pairs = Call<"Pack">({rows, Reshape(bins, Dims{1, -1})}, {{"axis", -1}});
  const Tensor picked = Call<"GatherNd">({WithBinOfZero(b.grad(0)), pairs});
  return {{}, {}, {}, ForWeights(picked, b.input_like(3))};
}

}  // namespace

CAPSTAN_OP_FAMILY(Bincount) {
  for (const char* signature :
       {"DenseBincount(input: Tidx, size: Tidx, weights: T) -> (output: T) "
        "[Tidx: index, T: numeric, binary_output: bool = false]",
        "Bincount(arr: int32, size: int32, weights: T) -> (bins: T) [T: numeric]"}) {
    ops.Add(signature)
        .Shape(BincountShape)
        .Kernel(Widened(Bincount))
        .Gradient(Saves::Shapes(), BincountGradient);
  }
  ops.Add(
         "RaggedBincount(splits: int64, values: Tidx, size: Tidx, weights: T) -> (output: T) "
         "[Tidx: index, T: numeric, binary_output: bool = false]")
      .Shape(RaggedBincountShape)
      .Kernel(Widened(RaggedBincount))
      .Gradient(Saves::Shapes(), RaggedBincountGradient);
}

}  // namespace capstan
