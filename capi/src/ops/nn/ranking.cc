// Ops on the order of the elements of each row, and on the classes that a sampler drew.

#include <limits>
#include <unordered_map>
#include <vector>

#include "ops/array/array_support.h"
#include "ops/array/numpy/methods.h"
#include "ops/composite.h"
#include "runtime/table/image_layout.h"

namespace capstan {
namespace {

void CheckNth(ShapeContext& c) {
  const int64_t length = c.WithRankAtLeast(0, 1)[-1];
  const int64_t n = SizeFrom(c, 1);
  Check(length < 0 || n < length, "n is {}, but input is only {}", n, c.input(0));
}

Tensors NthElement(const Op& op, TensorSpan x) {
  const Tensor count = op.attr<bool>("reverse") ? x[1] + Int(1) : DimOf(x[0], -1) - x[1];
  const Tensor largest = Call<"TopKV2">({x[0], count});
  return CallAll<"GatherV2">({largest, count - Int(1), Int(-1)});
}

// Ties share the gradient equally.
Gradients NthElementGradient(const Backward& b) {
  const Tensor chosen = OnesWhereEqual(b.input(0), ExpandDims(b.output(0), -1));
  return chosen * ExpandDims(b.grad(0) / Sum(chosen, Int(-1)), -1);
}

// The exact answer, which meets any recall_target.
Tensors ApproximateTopK(const Op& op, TensorSpan x) {
  if (!op.attr<bool>("aggregate_to_topk")) {
    Fail(Code::kUnimplemented, "aggregate_to_topk must be true");
  }
  const float recall = op.attr<float>("recall_target");
  Check(recall > 0 && recall <= 1, "recall_target must be in (0, 1], got {}", recall);
  const int64_t axis = op.attr<int64_t>("reduction_dimension");
  const auto facing_up = [&](const Tensor& y) { return op.attr<bool>("is_max_k") ? y : -y; };
  const Tensors best = CallAll<"TopKV2">(
      {facing_up(SwappedWithLast(x[0], axis)), Int(op.attr<int64_t>("k"), DType::kInt64)});
  return {SwappedWithLast(facing_up(best[0]), axis), SwappedWithLast(best[1], axis)};
}

// Pools adjacent runs of a row until no mean rises, and replaces each element by its run's.
void FitDescending(std::span<double> row, int32_t* segments) {
  struct Pool {
    double sum;
    int64_t count;
    double Mean() const { return sum / static_cast<double>(count); }
  };
  std::vector<Pool> pools;
  for (const double value : row) {
    Pool last = {value, 1};
    for (; !pools.empty() && pools.back().Mean() < last.Mean(); pools.pop_back()) {
      last = {last.sum + pools.back().sum, last.count + pools.back().count};
    }
    pools.push_back(last);
  }
  double* next = row.data();
  for (size_t i = 0; i < pools.size(); ++i) {
    next = std::fill_n(next, pools[i].count, pools[i].Mean());
    segments = std::fill_n(segments, pools[i].count, static_cast<int32_t>(i));
  }
}

void IsotonicShape(ShapeContext& c) {
  CheckPositionsFit(c.WithRankAtLeast(0, 1)[-1], DType::kInt32);
  for (int i = 0; i < 2; ++i) c.SetShape(i, c.shape(0));
}

void IsotonicRegression(KernelContext& c) {
  Tensor fitted = Converted(c.input(0), DType::kFloat64);
  if (!fitted.IsUnique()) fitted = fitted.Clone();
  int32_t* const segments = c.Allocate(1).data<int32_t>();
  const int64_t length = fitted.dim(-1);
  const int64_t rows = length == 0 ? 0 : fitted.size() / length;
  cpu::ParallelFor(rows, 32 * length, [&](int64_t begin, int64_t end) {
    for (int64_t at = begin * length; at < end * length; at += length) {
      FitDescending(fitted.elements<double>().subspan(at, length), segments + at);
    }
  });
  c.SetOutput(0, Converted(fitted, c.output_dtype(0)));
}

// Each element gets the mean of its segment's gradients.
Gradients IsotonicGradient(const Backward& b) {
  const Tensor& x = b.input_like(0);
  const Tensor count = CountOf(x, DType::kInt64);
  const Tensor positions = ReshapeLike(Iota(Int(0, DType::kInt64), count), x);
  const Tensor ids =
      Call<"Min">({positions, Int(-1)}, {{"keep_dims", true}}) + Cast(b.output(1), DType::kInt64);
  const auto over_segment = [&](const Tensor& values) {
    return Gather(Call<"UnsortedSegmentSum">({values, ids, count}), ids);
  };
  return Cast(over_segment(b.grad(0)) / over_segment(OnesFor(b.grad(0))), x.dtype());
}

void AccidentalHitsShape(ShapeContext& c) {
  Check(c.attr<int64_t>("num_true") >= 0, "num_true must not be negative");
  ExpectShape(c, 0, {kUnknownDim, c.attr<int64_t>("num_true")});
  c.WithRank(1, 1);
  for (int i = 0; i < 3; ++i) c.SetShape(i, {kUnknownDim});
}

void AccidentalHits(KernelContext& c) {
  std::unordered_map<int64_t, int64_t> places;
  for (int64_t i = 0; i < c.input(1).size(); ++i) places[c.input(1).data<int64_t>()[i]] = i;
  Dims rows;
  Dims columns;
  for (int64_t i = 0; i < c.input(0).size(); ++i) {
    const auto found = places.find(c.input(0).data<int64_t>()[i]);
    if (found == places.end()) continue;
    rows.push_back(i / c.shape(0)[1]);
    columns.push_back(found->second);
  }
  c.SetOutput(0, Tensor::OfInts(rows));
  c.SetOutput(1, Tensor::OfInts(columns, DType::kInt64));
  std::ranges::fill(c.Allocate(2, {std::ssize(rows)}).elements<float>(),
                    std::numeric_limits<float>::lowest());
}

}  // namespace

CAPSTAN_OP_FAMILY(Ranking) {
  AddComposite(ops,
               "NthElement(input: T, n: int32) -> (values: T) [reverse: bool = false, T: real]",
               NthElement, CheckNth)
      .Gradient(Saves::Input(0) | Saves::Output(0), NthElementGradient);
  AddComposite(ops,
               "ApproxTopK(input: T) -> (values: T, indices: int32) [k: int >= 0,"
               " reduction_dimension: int = -1, recall_target: float = 0.95, is_max_k: bool = true,"
               " reduction_input_size_override: int = -1, aggregate_to_topk: bool = true,"
               " T: floating]",
               ApproximateTopK);
  ops.Add(
         "IsotonicRegression(input: T) -> (output: output_dtype, segments: int32)"
         " [T: real, output_dtype: floating = float32]")
      .Shape(IsotonicShape)
      .Kernel(IsotonicRegression)
      .Gradient(Saves::Shapes(), IsotonicGradient);
  ops.Add(
         "ComputeAccidentalHits(true_classes: int64, sampled_candidates: int64) -> (indices: int32,"
         " ids: int64, weights: float32) [num_true: int, seed: int = 0, seed2: int = 0]")
      .Shape(AccidentalHitsShape)
      .Kernel(AccidentalHits)
      .NotDifferentiable();
}

}  // namespace capstan
