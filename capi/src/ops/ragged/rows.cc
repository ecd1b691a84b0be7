// Ops that make the rows of a ragged tensor, pick some, or list their elements.

#include <algorithm>
#include <cmath>

#include "core/dispatch.h"
#include "ops/ragged/ragged_tensor.h"

namespace capstan {
namespace {

void RangesShape(ShapeContext& c) {
  int64_t rows = kUnknownDim;
  bool are_scalars = true;
  for (int i = 0; i < 3; ++i) {
    if (c.WithRankAtMost(i, 1).IsScalar()) continue;
    Check(DimsAgree(rows, c.shape(i)[0]), "the lengths differ: starts is {}, limits {}, deltas {}",
          c.input(0), c.input(1), c.input(2));
    rows = MergeDims(rows, c.shape(i)[0]);
    are_scalars = false;
  }
  c.SetShape(0, {are_scalars ? 2 : AddDims(rows, 1)});
  c.SetShape(1, {kUnknownDim});
}

template <typename T>
int64_t LengthOfRange(T start, T limit, T delta) {
  Check(delta != 0, "deltas must not hold 0");
  if (delta > 0 ? limit <= start : limit >= start) return 0;
  if constexpr (std::is_integral_v<T>) {
    const uint64_t span = static_cast<uint64_t>(std::max(start, limit)) - std::min(start, limit);
    const uint64_t steps = (span - 1) / (delta > 0 ? delta : -static_cast<uint64_t>(delta));
    if (steps < INT64_MAX) return static_cast<int64_t>(steps) + 1;
  } else {
    const T length = std::ceil(std::abs((limit - start) / delta));
    if (length < T{0x1p62}) return static_cast<int64_t>(length);
  }
  Fail(Code::kInvalidArgument, "steps of {} from {} to {} cannot be counted", delta, start, limit);
}

void Ranges(KernelContext& c) {
  const int64_t rows = c.output_shape(0)[0] - 1;
  Dispatch<float, double, int32_t, int64_t>(c.output_dtype(1), [&]<typename T>() {
    const auto operand = [&](int i, int64_t row) {
      return c.input(i).data<T>()[c.shape(i).IsScalar() ? 0 : row];
    };
    Dims splits(rows + 1, 0);
    for (int64_t row = 0; row < rows; ++row) {
      splits[row + 1] =
          CheckedAdd(splits[row], LengthOfRange(operand(0, row), operand(1, row), operand(2, row)));
    }
    c.SetOutput(0, Tensor::OfInts(splits, c.output_dtype(0)));
    T* const values = c.Allocate(1, {splits.back()}).data<T>();
    for (int64_t row = 0; row < rows; ++row) {
      // By repeated addition, which rounds as TensorFlow does.
      const T delta = operand(2, row);
      for (int64_t i = splits[row]; i < splits[row + 1]; ++i) {
        values[i] = i == splits[row] ? operand(0, row) : values[i - 1] + delta;
      }
    }
  });
}

void GatherRaggedShape(ShapeContext& c) {
  const int ragged_rank = c.num_inputs() - 2;
  const int levels = c.num_outputs() - 1;
  CheckRagged(c, ragged_rank);
  Check(levels + 1 >= ragged_rank && DimsAgree(c.inputs().back().rank(), levels + 1 - ragged_rank),
        "OUTPUT_RAGGED_RANK is {}, which does not fit indices {} into a ragged rank of {}", levels,
        c.inputs().back(), ragged_rank);
  for (int i = 0; i < levels; ++i) c.SetShape(i, {kUnknownDim});
  c.SetShape(levels, WithDim(c.shape(ragged_rank), 0, kUnknownDim));
}

// Rows, or values, from `begin` up to `end`.
struct Stretch {
  int64_t begin;
  int64_t end;
};

// Where each stretch begins once they are put end to end, and then where the last one ends.
Dims PlacesOf(const std::vector<Stretch>& stretches) {
  Dims places = {0};
  places.reserve(stretches.size() + 1);
  for (const auto [begin, end] : stretches)
    places.push_back(CheckedAdd(places.back(), end - begin));
  return places;
}

void GatherRagged(KernelContext& c) {
  const RaggedTensor params = RaggedTensor::Of(c, c.num_inputs() - 2);
  const Tensor indices = CheckedIndices(c.inputs().back(), params.rows());
  RaggedTensor picked{UniformSplits(indices.shape().dims()), {}};
  std::vector<Stretch> stretches;
  stretches.reserve(indices.size());
  for (const int64_t row : RowsIn(indices)) stretches.push_back({row, row + 1});
  for (const Dims& level : params.splits) {
    Dims& splits = picked.splits.emplace_back(1, 0);
    splits.reserve(PlacesOf(stretches).back() + 1);
    for (Stretch& stretch : stretches) {
      for (int64_t row = stretch.begin; row < stretch.end; ++row) {
        splits.push_back(CheckedAdd(splits.back(), level[row + 1] - level[row]));
      }
      stretch = {level[stretch.begin], level[stretch.end]};
    }
  }
  if (indices.rank() == 0) picked.splits.erase(picked.splits.begin());

  const Dims places = PlacesOf(stretches);
  const DType dtype = params.values.dtype();
  picked.values = Tensor::Allocate(dtype, WithDim(params.values.shape(), 0, places.back()));
  const int64_t width = params.values.shape().Slice(1).NumElements();
  const int64_t cost = 16 + picked.values.size() / (indices.size() + 1);
  cpu::ParallelFor(indices.size(), cost, [&](int64_t first, int64_t last) {
    for (int64_t i = first; i < last; ++i) {
      CopyElements(dtype, params.values.data<char>() + stretches[i].begin * width * SizeOf(dtype),
                   picked.values.data<char>() + places[i] * width * SizeOf(dtype),
                   (places[i + 1] - places[i]) * width);
    }
  });
  picked.SetOutputs(c);
}

Gradients GatherRaggedGradient(const Backward& b) {
  const int ragged_rank = b.num_inputs() - 2;
  const Tensor splits = ValueSplits(b, ragged_rank);
  const Tensor rows = Reshape(b.input(ragged_rank + 1), Dims{-1});
  const Tensor sources = CallAll<"RaggedRange">(
      {Gather(splits, rows), Gather(splits, rows + 1), ScalarLike(1, splits)})[1];
  Gradients gradients;
  gradients.resize(ragged_rank);
  gradients.push_back(Gradient::Rows(b.grad(b.num_outputs() - 1), sources,
                                     ShapeOf(b.input_like(ragged_rank), DType::kInt64)));
  return gradients;
}

void ToSparseShape(ShapeContext& c) {
  const int ragged_rank = c.num_inputs() - 1;
  CheckRagged(c, ragged_rank);
  const Tensor& values = c.input(ragged_rank);
  const int64_t rank = AddDims(values.rank(), ragged_rank);
  c.SetShape(0, {values.size(), rank});
  c.SetShape(1, {values.size()});
  c.SetShape(2, {rank});
}

void ToSparse(KernelContext& c) {
  const int ragged_rank = c.num_inputs() - 1;
  const RaggedTensor ragged = RaggedTensor::Of(c, ragged_rank);
  Dims shape = {ragged.rows()};
  for (const Dims& splits : ragged.splits) {
    int64_t& longest = shape.emplace_back(0);
    for (size_t i = 1; i < splits.size(); ++i)
      longest = std::max(longest, splits[i] - splits[i - 1]);
  }
  const Shape element = ragged.values.shape().Slice(1);
  shape.append(element.dims());
  c.SetOutput(1, ragged.values.Reshaped(c.output_shape(1)));
  c.SetOutput(2, Tensor::OfInts(shape, DType::kInt64));

  int64_t* next = c.Allocate(0).data<int64_t>();
  if (ragged.values.size() == 0) return;
  const int64_t width = element.NumElements();
  Dims rows(ragged_rank, 0);  // At each level, the one that holds the value.
  Dims index(shape.size(), 0);
  for (int64_t value = 0; value < ragged.values.dim(0); ++value) {
    int64_t item = value;
    for (int level = ragged_rank - 1; level >= 0; --level) {
      const Dims& splits = ragged.splits[level];
      while (splits[rows[level] + 1] <= item) ++rows[level];
      index[level + 1] = item - splits[rows[level]];
      item = rows[level];
    }
    index[0] = item;
    for (int64_t i = 0; i < width; ++i) {
      for (const int64_t coordinate : index) *next++ = coordinate;
      for (int64_t axis = std::ssize(shape) - 1;
           axis > ragged_rank && ++index[axis] == shape[axis];) {
        index[axis--] = 0;
      }
    }
  }
}

Gradients ToSparseGradient(const Backward& b) {
  Gradients gradients;
  gradients.resize(b.num_inputs());
  gradients.back() = ReshapeLike(b.grad(1), b.input_like(b.num_inputs() - 1));
  return gradients;
}

}  // namespace

CAPSTAN_OP_FAMILY(RaggedRows) {
  ops.Add(
         "RaggedRange(starts: T, limits: T, deltas: T) -> (rt_nested_splits: Tsplits,"
         " rt_dense_values: T) [T: floating|index = int32, Tsplits: index = int64]")
      .Shape(RangesShape)
      .Kernel(Widened(Ranges))
      .NotDifferentiable();

  ops.Add(
         "RaggedGather(params_nested_splits: PARAMS_RAGGED_RANK*Tsplits,"
         " params_dense_values: Tvalues, indices: Tindices) ->"
         " (output_nested_splits: OUTPUT_RAGGED_RANK*Tsplits, output_dense_values: Tvalues)"
         " [Tvalues: type, Tindices: index, Tsplits: index = int64, PARAMS_RAGGED_RANK: int >= 1,"
         " OUTPUT_RAGGED_RANK: int >= 0]")
      .Shape(GatherRaggedShape)
      .Kernel(GatherRagged)
      .Gradient(Saves::Shapes(), GatherRaggedGradient);

  ops.Add(
         "RaggedTensorToSparse(rt_nested_splits: RAGGED_RANK*Tsplits, rt_dense_values: T) ->"
         " (sparse_indices: int64, sparse_values: T, sparse_dense_shape: int64)"
         " [RAGGED_RANK: int >= 1, T: type, Tsplits: index = int64]")
      .Shape(ToSparseShape)
      .Kernel(ToSparse)
      .Gradient(Saves::Shapes(), ToSparseGradient);
}

}  // namespace capstan
