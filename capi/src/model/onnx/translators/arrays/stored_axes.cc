#include "model/onnx/translators/arrays/stored_axes.h"

#include <algorithm>

namespace capstan::onnx {
namespace {

// Where each axis is in a permutation.
Dims PlacesIn(const Dims& axes) {
  Dims places(axes.size());
  for (size_t i = 0; i < axes.size(); ++i) places[axes[i]] = static_cast<int64_t>(i);
  return places;
}

// Axes before a reshape, and those after it that hold the same elements.
struct AxisGroup {
  Dims from;
  Dims to;
};

// The smallest groups. Those of the old axes that have length 1 are in none. The two shapes have
// the same number of elements, and more than one.
std::vector<AxisGroup> GroupsOf(const Dims& from, const Dims& to) {
  std::vector<AxisGroup> groups;
  int64_t next = 0;
  int64_t taken = 1;
  int64_t given = 1;
  for (int64_t axis = 0; axis < std::ssize(from); ++axis) {
    if (from[axis] == 1) continue;
    if (taken == given) groups.emplace_back();
    groups.back().from.push_back(axis);
    for (taken *= from[axis]; given < taken; given *= to[next++]) groups.back().to.push_back(next);
  }
  for (; next < std::ssize(to); ++next) groups.back().to.push_back(next);
  return groups;
}

Dims Joined(const std::vector<AxisGroup>& groups, Dims AxisGroup::* side) {
  Dims axes;
  for (const AxisGroup& group : groups) axes.append(group.*side);
  return axes;
}

Value RegroupedInPlace(const Value& x, const Dims& to) {
  const Dims from = x.shape().dims();
  const std::vector<AxisGroup> in_graph = GroupsOf(from, to);
  const auto stored_axis = [&](int64_t axis) { return x.StoredAxis(axis); };
  const auto innermost = [&](const AxisGroup& group) {
    return std::ranges::max(StoredAxesOf(x, group.from));
  };
  std::vector<AxisGroup> groups = in_graph;
  std::ranges::sort(groups, {}, innermost);
  Tensor stored = x.stored();
  if (!std::ranges::is_sorted(Joined(groups, &AxisGroup::from), {}, stored_axis)) {
    // A Transpose cannot be avoided. What was innermost stays so, as channels should.
    groups = in_graph;
    const auto last = std::ranges::max_element(groups, {}, innermost);
    std::rotate(last, last + 1, groups.end());
    Dims axes;
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (from[axis] == 1) axes.push_back(axis);
    }
    axes.append(Joined(groups, &AxisGroup::from));
    stored = x.InOrder(axes);
  }
  Dims axes = Joined(groups, &AxisGroup::to);
  // A batch of one stays in front.
  const int64_t leading =
      std::ranges::find_if(to, [](int64_t length) { return length != 1; }) - to.begin();
  std::stable_partition(axes.begin(), axes.end(), [=](int64_t axis) { return axis < leading; });
  Extents shape;
  for (const int64_t axis : axes) shape.emplace_back(to[axis]);
  return {ReshapedTo(stored, shape), PlacesIn(axes)};
}

}  // namespace

Dims AxesBetween(int begin, int end) {
  Dims axes;
  for (int axis = begin; axis < end; ++axis) axes.push_back(axis);
  return axes;
}

Dims DistinctAxes(const Dims& axes, int rank) {
  Dims distinct;
  for (const int64_t axis : axes) {
    const int normal = NormalizeAxis(axis, rank);
    Check(std::ranges::count(distinct, normal) == 0, "axis {} is listed twice", axis);
    distinct.push_back(normal);
  }
  return distinct;
}

Dims StoredAxesOf(const Value& x, const Dims& axes) {
  Dims stored;
  for (const int64_t axis : axes) stored.push_back(x.StoredAxis(axis));
  return stored;
}

Extents InStoredOrder(const Value& x, const Extents& for_each_axis) {
  Extents stored = for_each_axis;
  for (size_t axis = 0; axis < x.order().size(); ++axis) {
    stored[x.order()[axis]] = for_each_axis[axis];
  }
  return stored;
}

Value StoredAs(const Value& x, const Dims& axes) { return {x.InOrder(axes), PlacesIn(axes)}; }

Value WithAxisLast(const Value& x, int64_t axis) {
  if (axis == -1 && !x.shape().has_rank()) return x;
  if (x.StoredAxis(axis) == x.rank() - 1) return x;
  Dims axes = AxesBetween(0, x.rank());
  auto* const moved = axes.begin() + NormalizeAxis(axis, x.rank());
  std::rotate(moved, moved + 1, axes.end());
  return StoredAs(x, axes);
}

Value WithAxesReplaced(const Value& x, const Dims& axes, int count, Tensor stored) {
  const Dims replaced = StoredAxesOf(x, axes);
  Dims order;
  for (const int64_t old : x.order()) {
    const int64_t before = std::ranges::count_if(replaced, [=](int64_t at) { return at < old; });
    const int width = std::ranges::count(replaced, old) > 0 ? count : 1;
    for (int i = 0; i < width; ++i) order.push_back(old + before * (count - 1) + i);
  }
  return {std::move(stored), order};
}

Value Regrouped(const Value& x, const Extents& shape) {
  const std::optional<Dims> to = NumbersIn(shape);
  const int64_t size = x.stored().size();
  if (x.order().empty() || size <= 1 || !to || Shape(*to).NumElements() != size) {
    return ReshapedTo(x.tensor(), shape);
  }
  return RegroupedInPlace(x, *to);
}

Tensor BlankElement(DType dtype) {
  return dtype == DType::kString ? Literal(Tensor::OfString("")) : Scalar(0, dtype);
}

}  // namespace capstan::onnx
