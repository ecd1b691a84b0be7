// Ops that read a shape, or give the same elements another.

#include <algorithm>

#include "model/onnx/translator.h"
#include "model/onnx/translators/arrays/stored_axes.h"

namespace capstan::onnx {
namespace {

Value Transpose(const NodeCall& n) {
  Dims permutation = n.ints_attr("perm");
  if (!n.has_attr("perm")) {
    for (int axis = n.value(0).rank(); axis-- > 0;) permutation.push_back(axis);
  }
  return n.value(0).Transposed(permutation);
}

Tensor ReadShape(const NodeCall& n) {
  const Value& x = n.value(0);
  if (x.order().empty() && n.int_attr("start", 0) == 0 && !n.has_attr("end")) {
    return ShapeOf(x.stored(), DType::kInt64);
  }
  const int rank = x.rank();
  const auto clamped = [=](int64_t at) {
    return static_cast<int>(std::clamp<int64_t>(at < 0 ? at + rank : at, 0, rank));
  };
  const Dims axes = AxesBetween(clamped(n.int_attr("start", 0)), clamped(n.int_attr("end", rank)));
  Dims lengths;
  for (const int64_t axis : axes) lengths.push_back(x.dim(axis));
  if (Shape(lengths).IsFullyKnown()) return Ints(lengths, DType::kInt64);
  return Call<"GatherV2">(
      {ShapeOf(x.stored(), DType::kInt64), Ints(StoredAxesOf(x, axes)), Int(0)});
}

// Works out the -1 in `shape` if the lengths that are not `copied` from `x` are known.
void ResolveOpenLength(const Value& x, const Dims& copied, Extents& shape) {
  const auto open = std::ranges::find_if(shape, [](const Extent& e) { return e.Is(-1); });
  if (open == shape.end() || !x.shape().has_rank()) return;
  Dims from = x.shape().dims();
  Dims to;
  for (const Extent& length : shape) to.push_back(length.Or(kUnknownDim));
  to[open - shape.begin()] = 1;
  for (const int64_t axis : copied) from[axis] = to[axis] = 1;
  const int64_t size = Shape(from).NumElements();
  const int64_t rest = Shape(to).NumElements();
  if (size >= 0 && rest > 0 && size % rest == 0) *open = size / rest;
}

Value ReshapeData(const NodeCall& n) {
  const Value& x = n.value(0);
  Extents shape = ExtentsIn(n, 1);
  Dims copied;
  for (int axis = 0; axis < std::ssize(shape) && !n.flag("allowzero"); ++axis) {
    Extent& length = shape[axis];
    if (length.Or(0) != 0) continue;
    if (length.is_known()) {
      Check(axis < x.rank(), "the shape has a 0 at axis {}, which {} lacks", axis, x.shape());
      copied.push_back(axis);
    }
    if (axis < x.rank()) length = length.Replacing(0, Extent::Of(x, axis));
  }
  ResolveOpenLength(x, copied, shape);
  return Regrouped(x, shape);
}

Value Flatten(const NodeCall& n) {
  const Value& x = n.value(0);
  const int64_t axis = n.int_attr("axis", 1);
  const int split = axis == x.rank() ? x.rank() : NormalizeAxis(axis, x.rank());
  const int64_t columns = x.shape().Slice(split).NumElements();
  if (x.stored().size() < 0 && columns > 0) return Reshape(x.tensor(), Dims{-1, columns});
  const Extents shape = ExtentsOf(x);
  const std::span<const Extent> all = shape;
  return Regrouped(x, {Multiplied(all.first(split)), Multiplied(all.subspan(split))});
}

Value Squeeze(const NodeCall& n) {
  const Value& x = n.value(0);
  Dims axes = DistinctAxes(AxesIn(n, 1, "axes"), x.rank());
  for (const int64_t axis : axes) {
    Check(DimsAgree(x.dim(axis), 1), "axis {} of {} is not of length 1", axis, x.shape());
  }
  if (axes.empty()) {
    if (!x.shape().IsFullyKnown()) FailUntilRun("which axes have length 1");
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (x.dim(axis) == 1) axes.push_back(axis);
    }
    if (axes.empty()) return x;
  }
  return WithAxesReplaced(x, axes, 0,
                          Call<"Squeeze">({x.stored()}, {{"squeeze_dims", StoredAxesOf(x, axes)}}));
}

Value Unsqueeze(const NodeCall& n) {
  const Value& x = n.value(0);
  Check(n.has(1) || n.has_attr("axes"), "the axes are missing");
  Dims axes = AxesIn(n, 1, "axes");
  Check(std::ssize(axes) <= kMaxRank - x.rank(), "{} more axes are too many", axes.size());
  axes = DistinctAxes(axes, x.rank() + static_cast<int>(axes.size()));
  std::ranges::sort(axes);
  if (x.shape().IsFullyKnown()) {
    Extents shape = ExtentsOf(x);
    for (const int64_t axis : axes) shape.insert(shape.begin() + axis, 1);
    return Regrouped(x, shape);
  }
  Tensor y = x.tensor();
  for (const int64_t axis : axes) y = Call<"ExpandDims">({y, Int(axis)});
  return y;
}

Value Expand(const NodeCall& n) {
  Value x = n.value(0);
  Extents shape = ExtentsIn(n, 1);
  if (std::ssize(shape) < x.rank()) shape.insert(shape.begin(), x.rank() - shape.size(), 1);
  const size_t added = shape.size() - x.rank();
  for (int axis = 0; axis < x.rank(); ++axis) {
    Extent& length = shape[added + axis];
    if (length.Or(1) == 1) length = length.Replacing(1, Extent::Of(x, axis));
  }
  if (x.shape().IsFullyKnown() && NumbersIn(shape) == x.shape().dims()) return x;
  if (added > 0) x = x.tensor();
  return x.WithStored(Call<"BroadcastTo">({x.stored(), Packed(InStoredOrder(x, shape))}));
}

Value Tile(const NodeCall& n) {
  const Value& x = n.value(0);
  if (x.order().empty()) return Call<"Tile">({x.stored(), n.input(1)});
  const Extents repeats = ExtentsIn(n, 1);
  Check(std::ssize(repeats) == x.rank(), "{} needs {} repeats, got {}", x.shape(), x.rank(),
        repeats.size());
  return x.WithStored(Call<"Tile">({x.stored(), Packed(InStoredOrder(x, repeats))}));
}

}  // namespace

CAPSTAN_ONNX_FAMILY(Shapes) {
  ops.Add("Shape(data) start end", ReadShape);
  ops.Add("Size(data)",
          [](const NodeCall& n) { return CountOf(n.value(0).stored(), DType::kInt64); });
  ops.Add("Transpose(data) perm", Transpose);
  ops.Add("Reshape(data, shape) allowzero", KeepingElementType<ReshapeData>);
  ops.Add("Flatten(input) axis", KeepingElementType<Flatten>);
  ops.Add("Squeeze(data, axes) axes", KeepingElementType<Squeeze>);
  ops.Add("Unsqueeze(data, axes) axes", KeepingElementType<Unsqueeze>);
  ops.Add("Expand(input, shape)", KeepingElementType<Expand>);
  ops.Add("Tile(input, repeats)", KeepingElementType<Tile>);
}

}  // namespace capstan::onnx
