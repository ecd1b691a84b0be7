// Ops that tell equal values from different ones.

#include <algorithm>
#include <bit>
#include <cmath>
#include <unordered_map>
#include <vector>

#include "core/tstring.h"
#include "ops/array/indexing/indexing.h"

namespace capstan {
namespace {

// Integers that are equal exactly where the elements are: one for each, or two for a complex one.
Tensor EqualityKeys(const Tensor& x) {
  const DType dtype = x.dtype();
  if (kComplex.Contains(dtype)) return EqualityKeys(x.View(RealPartOf(dtype), {2 * x.size()}, 0));
  if (dtype != DType::kString && !kFloating.Contains(dtype)) return Converted(x, DType::kInt64);
  Tensor keys = Tensor::Allocate(DType::kInt64, {x.size()});
  int64_t* key = keys.data<int64_t>();
  if (dtype == DType::kString) {
    std::unordered_map<std::string_view, int64_t> seen;
    for (int64_t i = 0; i < x.size(); ++i) {
      key[i] = seen.try_emplace(x.data<TString>()[i].view(), i).first->second;
    }
    return keys;
  }
  constexpr int64_t kQuietNan = 0x7FF8000000000000;
  const Tensor wide = Converted(x, DType::kFloat64);
  for (int64_t i = 0; i < x.size(); ++i) {
    // No NaN equals another, and adding zero turns -0 into 0.
    const double value = wide.data<double>()[i];
    key[i] = std::isnan(value) ? kQuietNan + i : std::bit_cast<int64_t>(value + 0.0);
  }
  return keys;
}

// The sets of equal rows of a tensor, numbered in the order of their first appearance.
struct Groups {
  Groups(const Tensor& x, int64_t rows) : of_row(Tensor::Allocate(DType::kInt64, {rows})) {
    if (rows == 0) return;
    const Tensor keys = EqualityKeys(x);
    const int64_t width = keys.size() / rows;
    const auto row_keys = [&](int64_t row) { return RowsIn(keys).subspan(row * width, width); };
    // An open hash table of group numbers plus one, at most half full.
    const Tensor table = Tensor::Zeros(
        DType::kInt64, {static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(2 * rows)))});
    const std::span<int64_t> slots = table.elements<int64_t>();
    for (int64_t row = 0; row < rows; ++row) {
      uint64_t slot = Hash(row_keys(row)) & (slots.size() - 1);
      while (slots[slot] != 0 &&
             !std::ranges::equal(row_keys(firsts[slots[slot] - 1]), row_keys(row))) {
        slot = (slot + 1) & (slots.size() - 1);
      }
      if (slots[slot] == 0) {
        firsts.push_back(row);
        slots[slot] = std::ssize(firsts);
      }
      of_row.data<int64_t>()[row] = slots[slot] - 1;
    }
  }

  static uint64_t Hash(cpu::RowIndices keys) {
    uint64_t hash = 0;
    for (const int64_t key : keys) {
      hash += key;
      for (int round = 0; round < 2; ++round) hash = (hash ^ hash >> 32) * 0x9E3779B97F4A7C15U;
    }
    return hash ^ hash >> 32;
  }

  Tensor of_row;
  std::vector<int64_t> firsts;  // Each group's first row.
};

// Absent if it is not known. With no axis input, or an empty one, x must be a vector.
std::optional<int> UniqueAxis(const ShapeContext& c) {
  if (c.num_inputs() > 1) {
    const int64_t count = c.WithRank(1, 1)[0];
    if (count != 0) return AxisFrom(c, 1, c.shape(0).rank());
  }
  c.WithRank(0, 1);
  return 0;
}

void UniqueShape(ShapeContext& c) {
  const std::optional<int> axis = UniqueAxis(c);
  const Shape shape = c.num_inputs() == 1 ? c.WithRank(0, 1) : c.shape(0);
  c.SetShape(0, axis ? WithDim(shape, *axis, kUnknownDim) : Shape::OfRank(shape.rank()));
  c.SetShape(1, {axis ? shape[*axis] : kUnknownDim});
  CheckPositionsFit(c.output_shape(1)[0], c.output_dtype(1));
  if (c.num_outputs() > 2) c.SetShape(2, {kUnknownDim});
}

void Unique(KernelContext& c) {
  const Tensor& x = c.input(0);
  const int axis = UniqueAxis(c).value_or(0);
  const AxisSplit split = AxisSplit::Of(x.shape().dims(), axis);
  const Strided by_row =
      Strided::Of(x, {split.outer, split.length, split.inner}).Permute({1, 0, 2});
  const Groups groups(Extract(x, by_row, by_row.dims), split.length);
  const int64_t count = std::ssize(groups.firsts);
  cpu::GatherRows(x, split, groups.firsts, c.Allocate(0, WithDim(x.shape(), axis, count)));
  c.SetOutput(1, Converted(groups.of_row, c.output_dtype(1)));
  if (c.num_outputs() == 2) return;
  const Tensor sizes = Tensor::Zeros(DType::kInt64, {count});
  for (const int64_t group : RowsIn(groups.of_row)) ++sizes.data<int64_t>()[group];
  c.SetOutput(2, Converted(sizes, c.output_dtype(2)));
}

void ListDiffShape(ShapeContext& c) {
  CheckPositionsFit(c.WithRank(0, 1)[0], c.output_dtype(1));
  c.WithRank(1, 1);
  for (int i = 0; i < 2; ++i) c.SetShape(i, {kUnknownDim});
}

void ListDiff(KernelContext& c) {
  const Tensor& x = c.input(0);
  const Tensor& y = c.input(1);
  const Tensor both = Tensor::Allocate(x.dtype(), {y.size() + x.size()});
  CopyElements(x.dtype(), y.raw(), both.raw(), y.size());
  CopyElements(x.dtype(), x.raw(), both.data<char>() + y.bytes(), x.size());
  const Groups groups(both, both.size());
  Dims kept;
  for (int64_t i = 0; i < x.size(); ++i) {
    if (groups.firsts[RowsIn(groups.of_row)[y.size() + i]] >= y.size()) kept.push_back(i);
  }
  cpu::GatherRows(x, {1, x.size(), 1}, kept, c.Allocate(0, {std::ssize(kept)}));
  c.SetOutput(1, Tensor::OfInts(kept, c.output_dtype(1)));
}

}  // namespace

CAPSTAN_OP_FAMILY(Unique) {
  for (const bool with_counts : {false, true}) {
    for (const bool with_axis : {false, true}) {
      ops.Add(fmt::format("Unique{}{}(x: T{}) -> (y: T, idx: out_idx{}) "
                          "[T: plain|string, {}out_idx: index = int32]",
                          with_counts ? "WithCounts" : "", with_axis ? "V2" : "",
                          with_axis ? ", axis: Taxis" : "", with_counts ? ", count: out_idx" : "",
                          with_axis ? "Taxis: index = int64, " : ""))
          .Shape(UniqueShape)
          .Kernel(Unique)
          .LacksGradient();
    }
  }
  ops.Add(
         "ListDiff(x: T, y: T) -> (out: T, idx: out_idx) [T: plain|string, out_idx: index = int32]")
      .Shape(ListDiffShape)
      .Kernel(ListDiff)
      .Gradient(Saves::Shapes(), [](const Backward& b) {
        return b.For(0, [&] {
          return GatherGradient(b.grad(0), b.input_like(0), b.output(1), Int(0), 0).ToDense();
        });
      });
}

}  // namespace capstan
