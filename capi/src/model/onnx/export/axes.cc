#include "model/onnx/export/axes.h"

#include <algorithm>
#include <optional>
#include <set>

#include "model/onnx/export/builder.h"
#include "runtime/call.h"

namespace capstan::onnx::exporter {
namespace {

// Where each value would stand if they were sorted.
Dims PlacesOf(const Dims& values) {
  Dims sorted = AxesUpTo(static_cast<int>(values.size()));
  std::ranges::stable_sort(sorted, {}, [&](int64_t i) { return values[i]; });
  return InverseOf(sorted);
}

Dims StoredOrderOf(const Operand& x) { return x.order.empty() ? AxesUpTo(x.rank()) : x.order; }

// The order in which x reshaped to `to` can be stored without moving an element, if there is one:
// each run of axes that is merged or split must lie together in memory.
std::optional<Dims> OrderAfterReshape(const Operand& x, Dims to) {
  if (!IsListable(x.shape)) return std::nullopt;
  // A large prime stands for the unknown length, so that it matches no known one by chance.
  constexpr int64_t kStandIn = 1000003;
  Dims from;
  Dims stored;
  int64_t size = 1;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (x.shape[axis] == 1) continue;
    from.push_back(x.shape[axis] < 0 ? kStandIn : x.shape[axis]);
    stored.push_back(x.order[axis]);
    size = CheckedMultiply(size, from.back());
  }
  stored = PlacesOf(stored);
  Dims known = to;
  std::ranges::replace(known, kUnknownDim, 1);
  std::ranges::replace(to, kUnknownDim, size / Shape(known).NumElements());
  if (Shape(to).NumElements() != size) return std::nullopt;

  Dims runs;  // For each axis of the result, where its run is stored.
  size_t next = 0;
  int64_t taken = 1;
  int64_t given = 1;
  int64_t run = 0;
  for (const int64_t length : to) {
    const bool starts_run = taken == given;
    const size_t first = next;
    if (starts_run && length != 1) run = stored[next];
    for (given *= length; taken < given; taken *= from[next++]) {
      if ((next > first || !starts_run) && stored[next] != stored[next - 1] + 1)
        return std::nullopt;
    }
    runs.push_back(run);
  }
  return PlacesOf(runs);
}

}  // namespace

bool IsListable(const Shape& shape) {
  return shape.has_rank() && std::ranges::count(shape.dims(), kUnknownDim) <= 1 &&
         std::ranges::count(shape.dims(), 0) == 0;
}

Operand Reshaped(const Operand& x, const Dims& dims) {
  if (x.shape == Shape(dims)) return x;
  if (!x.order.empty()) {
    const std::optional<Dims> order = OrderAfterReshape(x, dims);
    if (!order) return Reshaped(InOwnOrder(x), dims);
    return Reshaped(x.Stored(), Permuted(dims, InverseOf(*order))).Transposed(*order);
  }
  if (x.constant) return Constant(Reshape(x.constant, dims));
  auto& sources = Builder::Current().reshaped;
  if (const auto found = sources.find(x.name); found != sources.end()) {
    return Reshaped(Operand(found->second), dims);
  }
  Operand result = Emit("Reshape", {x, Indices(dims)}).WithShape(dims);
  sources[result.name] = x;
  return result;
}

Operand ReshapedTo(const Operand& x, const Operand& lengths) {
  const Operand listed = Listed({lengths});
  return Emit("Reshape", {x, listed}, {{"allowzero", 1}}).WithShape(Shape::OfRank(listed.shape[0]));
}

Operand Unsqueezed(const Operand& x, int64_t axis) {
  if (!x.shape.has_rank()) return Emit("Unsqueeze", {x, Indices({axis})});
  const int at = NormalizeAxis(axis, x.rank() + 1);
  // It goes before the axis that follows it, which makes a sequence an image of one row.
  const int stored_at = at < x.rank() && at > 0 ? x.StoredAxis(at) : at;
  const Operand stored = x.Stored();
  const Shape shape =
      stored.shape.Slice(0, stored_at).Concat({1}).Concat(stored.shape.Slice(stored_at));
  Dims order;
  for (int i = 0; i <= x.rank(); ++i) {
    const int64_t old = i == at ? stored_at : x.StoredAxis(i < at ? i : i - 1);
    order.push_back(i != at && old >= stored_at ? old + 1 : old);
  }
  const Operand result = IsListable(shape) ? Reshaped(stored, shape.dims())
                                           : Emit("Unsqueeze", {stored, Indices({stored_at})});
  return result.WithShape(shape).Transposed(order);
}

Operand Squeezed(const Operand& x, int64_t axis) {
  if (!x.shape.has_rank()) return Emit("Squeeze", {x, Indices({axis})});
  const int at = x.StoredAxis(axis);
  const Operand stored = x.Stored();
  const Shape shape = stored.shape.Slice(0, at).Concat(stored.shape.Slice(at + 1));
  return WithoutAxes(x, {axis},
                     IsListable(shape) && x.dim(axis) == 1
                         ? Reshaped(stored, shape.dims())
                         : Emit("Squeeze", {stored, Indices({at})}));
}

Operand WithoutAxes(const Operand& x, const Dims& axes, const Operand& stored) {
  Dims order = StoredOrderOf(x);
  for (const int64_t axis : axes) order[NormalizeAxis(axis, x.rank())] = -1;
  Dims kept;
  Dims lengths;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (order[axis] < 0) continue;
    kept.push_back(order[axis]);
    lengths.push_back(x.shape[axis]);
  }
  return stored.WithShape(Shape::OfRank(std::ssize(kept)))
      .Transposed(PlacesOf(kept))
      .WithShape(lengths);
}

Operand ChannelsSecond(const Operand& x) {
  Dims axes = AxesUpTo(x.rank());
  if (x.rank() > 2) std::rotate(axes.begin() + 1, axes.end() - 1, axes.end());
  return x.Transposed(axes);
}

Operand ChannelsAtTheEnd(const Operand& x) {
  Dims axes = AxesUpTo(x.rank());
  if (x.rank() > 2) std::rotate(axes.begin() + 1, axes.begin() + 2, axes.end());
  return x.Transposed(axes);
}

Operand Reduced(std::string_view op, const Operand& x, const Dims& axes, bool keep_dims) {
  if (axes.empty()) return x;
  const Attrs attrs = {{"keepdims", keep_dims}};
  if (!x.shape.has_rank()) return Emit(op, {x, Indices(axes)}, attrs);
  std::set<int64_t> stored_axes;
  Dims lengths = x.shape.dims();
  for (const int64_t axis : axes) {
    stored_axes.insert(x.StoredAxis(axis));
    lengths[NormalizeAxis(axis, x.rank())] = 1;
  }
  const Operand y =
      Emit(op, {x.Stored(), Indices({stored_axes.begin(), stored_axes.end()})}, attrs);
  return keep_dims ? y.Transposed(x.order).WithShape(lengths) : WithoutAxes(x, axes, y);
}

Operand Sliced(const Operand& x, const Dims& axes, const Operand& starts, const Operand& ends,
               const Dims& steps) {
  if (axes.empty()) return x;
  Dims stored_axes = axes;
  Dims lengths = x.shape.dims();
  if (x.shape.has_rank()) {
    for (int64_t& axis : stored_axes) {
      lengths[NormalizeAxis(axis, x.rank())] = kUnknownDim;
      axis = x.StoredAxis(axis);
    }
  }
  Operands inputs = {x.Stored(), Listed({starts}), Listed({ends}), Indices(stored_axes)};
  if (!steps.empty()) inputs.push_back(Indices(steps));
  const Operand result = Emit("Slice", inputs).Transposed(x.order);
  return x.shape.has_rank() ? result.WithShape(lengths) : result;
}

Operand Reversed(const Operand& x, int64_t axis) {
  return Sliced(x, {axis}, Index(-1), Index(INT64_MIN), {-1}).WithShape(x.shape);
}

Operand Taken(const Operand& x, int64_t axis, const Operand& index) {
  if (!x.shape.has_rank()) return Emit("Gather", {x, index}, {{"axis", axis}});
  if (x.constant && index.constant && index.constant.ToInt() >= 0) {
    return Constant(Call<"GatherV2">({InOwnOrder(x).constant, index.constant, Int(axis)}));
  }
  return WithoutAxes(x, {axis},
                     Emit("Gather", {x.Stored(), index}, {{"axis", x.StoredAxis(axis)}}));
}

Operand Joined(Operands parts, int64_t axis) {
  if (parts.size() == 1) return parts[0];
  if (std::ranges::any_of(parts, [](const Operand& x) { return !x.shape.has_rank(); })) {
    return Emit("Concat", parts, {{"axis", axis}});
  }
  const int at = NormalizeAxis(axis, parts[0].rank());
  Dims lengths = parts[0].shape.dims();
  lengths[at] = 0;
  for (const Operand& part : parts) {
    lengths[at] = lengths[at] < 0 || part.dim(at) < 0 ? kUnknownDim : lengths[at] + part.dim(at);
  }
  const Dims order = Align(parts);
  return Emit("Concat", parts, {{"axis", order.empty() ? int64_t{at} : order[at]}})
      .Transposed(order)
      .WithShape(lengths);
}

Operand LengthsOf(const Operand& x) {
  if (x.shape.IsFullyKnown()) return Indices(x.shape.dims());
  Operand lengths = Emit("Shape", {x.Stored()});
  if (!x.order.empty()) lengths = Emit("Gather", {lengths, Indices(x.order)});
  return lengths.WithShape({x.shape.rank()});
}

Operand LengthsOf(const Operand& x, int begin, int end) {
  const Shape part = x.shape.Slice(begin, end);
  if (part.IsFullyKnown()) return Indices(part.dims());
  return Sliced(LengthsOf(x), {0}, Index(begin), Index(end)).WithShape({part.rank()});
}

Operand LengthOf(const Operand& x, int64_t axis) {
  if (x.shape.has_rank() && x.dim(axis) >= 0) return Index(x.dim(axis));
  return ElementOf(LengthsOf(x), axis);
}

Operand Listed(Operands parts) {
  Dims known;
  bool are_known = true;
  for (Operand& part : parts) {
    part = AsInt64(part);
    if (part.shape.rank() != 1) part = Reshaped(part, {part.shape.IsScalar() ? 1 : kUnknownDim});
    are_known = are_known && part.constant;
    if (are_known) known.append(part.constant.ToInts());
  }
  return are_known ? Indices(known) : Joined(std::move(parts), 0);
}

Operand CountedTo(const Operand& count) {
  return Emit("Range", {Index(0), AsInt64(count), Index(1)})
      .WithShape({count.constant ? count.constant.ToInt() : kUnknownDim});
}

Operand Filled(const Operand& lengths, const Operand& value) {
  const Operand listed = Listed({lengths});
  return Emit("Expand", {value, listed}).WithShape(Shape::OfRank(listed.shape[0]));
}

Operand Padded(const Operand& x, const Operand& before, const Operand& after, const Operand& value,
               const char* mode) {
  const auto as_stored = [&](const Operand& amounts) {
    if (x.order.empty()) return amounts;
    const Dims axes = InverseOf(x.order);
    return amounts.constant ? Indices(Permuted(amounts.constant.ToInts(), axes))
                            : Emit("Gather", {amounts, Indices(axes)}).WithShape(amounts.shape);
  };
  Operands inputs = {x.Stored(), Listed({as_stored(before), as_stored(after)})};
  if (value) inputs.push_back(value);
  return Emit("Pad", inputs, {{"mode", mode}})
      .WithShape(Shape::OfRank(x.shape.rank()))
      .Transposed(x.order);
}

}  // namespace capstan::onnx::exporter
