// Ops that find the best, the distinct or the nonzero elements.

#include <algorithm>
#include <cmath>

#include "core/dispatch.h"
#include "core/tstring.h"
#include "model/onnx/translator.h"
#include "model/onnx/translators/arrays/stored_axes.h"
#include "model/onnx/translators/math/operands.h"

namespace capstan::onnx {
namespace {

// Reverses the order of numbers, and undoes itself. Negating would not, for all integers.
Tensor UpsideDown(const Tensor& x) {
  return kInteger.Contains(x.dtype()) ? Call<"Invert">({x}) : -x;
}

// The values and positions of the best of each row. Of equal ones, the first comes first.
Tensors BestOfRows(const Tensor& x, const Extent& count, bool largest) {
  Tensors best = CallAll<"TopKV2">({largest ? x : UpsideDown(x), count.tensor()},
                                   {{"index_type", DType::kInt64}});
  if (!largest) best[0] = UpsideDown(best[0]);
  return best;
}

Values TopK(const NodeCall& n) {
  const Value rows = WithAxisLast(n.value(0), n.int_attr("axis", -1));
  const Extent count = n.has_attr("k") ? n.int_attr("k") : Extent(n.input(1));
  const Tensors best = BestOfRows(rows.stored(), count, n.flag("largest", true));
  return {rows.WithStored(best[0]), rows.WithStored(best[1])};
}

// NaN is the largest.
template <typename T>
bool SortsBefore(const T& a, const T& b) {
  if constexpr (std::is_same_v<T, TString>) {
    return a.view() < b.view();
  } else if constexpr (std::is_floating_point_v<T>) {
    return std::isnan(b) ? !std::isnan(a) : a < b;
  } else {
    return a < b;
  }
}

// The place of each slice along `axis` in their lexical order. No stock op sorts slices or strings.
Tensor LexicalPlaces(const Tensor& known, int axis) {
  const FrameScope eager(EmptyFrame());
  Dims axes = AxesBetween(0, known.rank());
  std::rotate(axes.begin(), axes.begin() + axis, axes.begin() + axis + 1);
  Tensor rows = WithoutHalves(Value(known).InOrder(axes));
  if (kInteger.Contains(rows.dtype()) || rows.dtype() == DType::kBool) {
    rows = Cast(rows, kSigned.Contains(rows.dtype()) ? DType::kInt64 : DType::kUInt64);
  }
  const Tensor order = PositionsUpTo(rows.dim(0)).Clone();
  const int64_t width = rows.size() / std::max<int64_t>(rows.dim(0), 1);
  Dispatch<float, double, int64_t, uint64_t, TString>(rows.dtype(), [&]<typename T>() {
    const T* const all = rows.data<T>();
    std::ranges::sort(order.elements<int64_t>(), [=](int64_t a, int64_t b) {
      return std::lexicographical_compare(all + a * width, all + (a + 1) * width, all + b * width,
                                          all + (b + 1) * width, SortsBefore<T>);
    });
  });
  return Call<"InvertPermutation">({order});
}

// A number for each slice of `x` that sorts as the slice does.
Tensor SortingKeys(const NodeCall& n, const Tensor& x, int axis) {
  if (x.rank() == 1 && x.dtype() != DType::kString) {
    return x.dtype() == DType::kBool ? Cast(x, DType::kInt32) : x;
  }
  const Tensor known = n.Known(0);
  return Literal(LexicalPlaces(n.has_attr("axis") ? known : known.Reshaped({known.size()}), axis));
}

Tensors Distinct(const NodeCall& n) {
  const Tensor x = n.has_attr("axis") ? n.input(0) : Reshape(n.input(0), Dims{-1});
  const int axis = NormalizeAxis(n.int_attr("axis", 0), Value(x).rank());
  const Tensor fixed = Call<"StopGradient">({x});
  const Tensors found =
      CallAll<"UniqueWithCountsV2">({fixed, Ints({axis})}, {{"out_idx", DType::kInt64}});
  Tensor inverse = found[1];
  Tensor counts = found[2];
  const Extent count = Extent::Of(counts, 0);
  Tensor firsts =
      Call<"UnsortedSegmentMin">({PositionsUpTo(Extent::Of(x, axis)), inverse, count.tensor()});
  if (n.flag("sorted", true)) {
    const auto pick = [](const Tensor& from, const Tensor& at) {
      return Call<"GatherV2">({from, at, Int(0)});
    };
    const Tensor order = BestOfRows(pick(SortingKeys(n, fixed, axis), firsts), count, false)[1];
    firsts = pick(firsts, order);
    counts = pick(counts, order);
    inverse = pick(Call<"InvertPermutation">({order}), inverse);
  }
  return {Call<"GatherV2">({x, firsts, Int(axis)}), firsts, inverse, counts};
}

Value NonZeroPositions(const NodeCall& n) {
  Tensor x = n.input(0);
  if (x.dtype() == DType::kString) x = Call<"NotEqual">({x, BlankElement(x.dtype())});
  return Value(Call<"Where">({x})).Transposed({1, 0});
}

}  // namespace

CAPSTAN_ONNX_FAMILY(Searching) {
  ops.Add("TopK(X, K) axis k largest sorted", TopK);
  ops.Add("Unique(X) axis sorted", Distinct);
  ops.Add("NonZero(X)", NonZeroPositions);
}

}  // namespace capstan::onnx
