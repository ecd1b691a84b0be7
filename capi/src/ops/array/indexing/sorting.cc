// Ops that order values, or search ordered ones.

#include <algorithm>
#include <bit>
#include <cmath>
#include <vector>

#include "core/dispatch.h"
#include "cpu/elementwise/convert.h"
#include "ops/array/indexing/indexing.h"

namespace capstan {
namespace {

// Sorts by descending value, and then by ascending position.
struct Ranked {
  uint64_t key;
  int64_t position;

  bool operator<(const Ranked& other) const {
    return key != other.key ? key > other.key : position < other.position;
  }
};

// An unsigned integer in the order of the values. NaN is the largest, and -0 is 0.
template <typename T>
uint64_t OrderKey(T value) {
  constexpr uint64_t kSign = uint64_t{1} << 63;
  if constexpr (std::is_floating_point_v<T>) {
    if (std::isnan(value)) return UINT64_MAX;
    const auto bits = std::bit_cast<uint64_t>(static_cast<double>(value) + 0.0);
    return (bits & kSign) != 0 ? ~bits : bits | kSign;
  } else {
    return static_cast<uint64_t>(value) ^ (std::is_signed_v<T> ? kSign : 0);
  }
}

// Up to this many are best kept in order as they are found.
constexpr int64_t kFewEnoughToInsert = 48;

template <typename T>
void SelectBest(const T* row, int64_t length, int64_t k, std::vector<Ranked>& best) {
  const int64_t first = k <= kFewEnoughToInsert ? k : length;
  best.resize(first);
  for (int64_t i = 0; i < first; ++i) best[i] = {OrderKey(row[i]), i};
  std::nth_element(best.begin(), best.begin() + k, best.end());
  best.resize(k);
  std::sort(best.begin(), best.end());

  // Most of the rest fail one comparison with the worst so far, and cost nothing more.
  T threshold = row[best.back().position];
  for (int64_t i = first; i < length; ++i) {
    if (row[i] <= threshold) [[likely]]
      continue;
    const uint64_t key = OrderKey(row[i]);
    int64_t place = k - 1;
    if (key <= best[place].key) continue;
    for (; place > 0 && best[place - 1].key < key; --place) best[place] = best[place - 1];
    best[place] = {key, i};
    threshold = row[best.back().position];
  }
}

void TopKShape(ShapeContext& c) {
  const Shape& shape = c.WithRankAtLeast(0, 1);
  const int64_t k = c.num_inputs() > 1 ? SizeFrom(c, 1) : c.attr<int64_t>("k");
  Check(shape[-1] < 0 || k <= shape[-1], "k is {}, but input is only {}", k, c.input(0));
  CheckPositionsFit(shape[-1], c.output_dtype(1));
  for (int i = 0; i < 2; ++i) c.SetShape(i, WithDim(shape, shape.rank() - 1, k));
}

void TopK(KernelContext& c) {
  const Tensor& x = c.input(0);
  const Tensor& values = c.Allocate(0);
  const Tensor positions = Tensor::Allocate(DType::kInt64, values.shape());
  const int64_t k = values.dim(-1);
  const int64_t length = x.dim(-1);
  const int64_t rows = k == 0 ? 0 : values.size() / k;
  const Tensor wide = Converted(x, cpu::WideTypeOf(x.dtype()));
  cpu::ParallelFor(rows, 2 * length + 64 * k, [&](int64_t begin, int64_t end) {
    std::vector<Ranked> best;
    for (int64_t row = begin; row < end; ++row) {
      DispatchReal(wide.dtype(), [&]<typename T>() {
        SelectBest(wide.data<T>() + row * length, length, k, best);
      });
      std::ranges::transform(best, positions.data<int64_t>() + row * k, &Ranked::position);
    }
  });
  cpu::GatherRows(x, {rows, length, 1}, RowsIn(positions), values, rows);
  c.SetOutput(1, Converted(positions, c.output_dtype(1)));
}

Gradients TopKGradient(const Backward& b) {
  const Tensor shape = ShapeOf(b.input_like(0), DType::kInt64);
  const Tensor one = Ints({1}, DType::kInt64);
  const FoldedGather sizes{
      .batch = ProductOf(Head(shape, Int(-1))),
      .outer = one,
      .length = Tail(shape, Int(-1)),
      .inner = one,
      .picks = Tail(ShapeOf(b.output(1), DType::kInt64), Int(-1)),
  };
  return Reshape(FoldedGatherGradient(b.grad(0), b.output(1), sizes), shape);
}

void BoundShape(ShapeContext& c) {
  const Shape sorted = c.WithRank(0, 2);
  const Shape values = c.WithRank(1, 2);
  Check(DimsAgree(sorted[0], values[0]), "sorted_inputs {} and values {} differ in their rows",
        c.input(0), c.input(1));
  CheckPositionsFit(AddDims(sorted[1], 1), c.output_dtype(0));
  c.SetShape(0, {MergeDims(sorted[0], values[0]), values[1]});
}

void Bound(KernelContext& c, bool is_upper) {
  const Tensor& values = c.input(1);
  const int64_t length = c.shape(0)[1];
  const Tensor positions = Tensor::Allocate(DType::kInt64, values.shape());
  DispatchReal(values.dtype(), [&]<typename T>() {
    cpu::ParallelFor(values.size(), 64, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const T* row = c.input(0).data<T>() + i / values.dim(1) * length;
        const T value = values.data<T>()[i];
        const auto comes_first = [&](T item) { return is_upper ? !(value < item) : item < value; };
        positions.data<int64_t>()[i] = std::partition_point(row, row + length, comes_first) - row;
      }
    });
  });
  c.SetOutput(0, Converted(positions, c.output_dtype(0)));
}

}  // namespace

CAPSTAN_OP_FAMILY(Sorting) {
  for (const char* signature :
       {"TopKV2(input: T, k: Tk) -> (values: T, indices: index_type) [sorted: bool = true, "
        "T: real, Tk: int16|index = int32, index_type: int16|index = int32]",
        "TopK(input: T) -> (values: T, indices: int32) [k: int >= 0, sorted: bool = true, T: "
        "real]"}) {
    ops.Add(signature).Shape(TopKShape).Kernel(TopK).Gradient(Saves::Shapes(), TopKGradient);
  }
  for (const bool is_upper : {false, true}) {
    ops.Add(fmt::format("{}Bound(sorted_inputs: T, values: T) -> (output: out_type) "
                        "[T: real, out_type: index = int32]",
                        is_upper ? "Upper" : "Lower"))
        .Shape(BoundShape)
        .Kernel(Widened([is_upper](KernelContext& c) { Bound(c, is_upper); }))
        .NotDifferentiable();
  }
}

}  // namespace capstan
