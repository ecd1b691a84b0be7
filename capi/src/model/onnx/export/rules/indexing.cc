#include <bit>
#include <limits>

#include "model/onnx/export/rule.h"

namespace capstan::onnx::exporter {
namespace {

Operand SliceBySizes(const OpCall& c) {
  const Operand starts = AsInt64(c[1]);
  const Operand sizes = AsInt64(c[2]);
  if (!starts.constant || !sizes.constant) {
    return Sliced(c[0], AxesUpTo(c[0].rank()), starts,
                  Where(IsBelow(sizes, 0), Index(INT64_MAX), starts + sizes));
  }
  const Dims first = c.Ints(1);
  Dims ends = c.Ints(2);
  for (size_t i = 0; i < ends.size(); ++i)
    ends[i] = ends[i] < 0 ? INT64_MAX : CheckedAdd(first[i], ends[i]);
  return Sliced(c[0], AxesUpTo(static_cast<int>(ends.size())), starts, Indices(ends));
}

// ONNX clamps the bounds of a backward slice otherwise, so that is a forward one of the reverse.
Operand SliceAxis(const OpCall& c, Operand x, int axis, int entry, int64_t step) {
  const auto is_open = [&](AttrName mask) { return (c.attr(mask) >> entry & 1) != 0; };
  const auto bound = [&](int input) {
    const Operand place = ElementOf(AsInt64(c[input]), entry);
    return step > 0 ? place : Index(-1) - place;
  };
  if (step < 0) x = Reversed(x, axis);
  if (is_open("begin_mask") && is_open("end_mask") && (step == 1 || step == -1)) return x;
  return Sliced(x, {axis}, is_open("begin_mask") ? Index(0) : bound(1),
                is_open("end_mask") ? Index(INT64_MAX) : bound(2),
                {step > 0 ? step : -std::max(step, -INT64_MAX)});
}

Operand SliceByMasks(const OpCall& c) {
  const Dims steps = c.Ints(3);
  const auto count = static_cast<int>(steps.size());
  if (count >= std::numeric_limits<int64_t>::digits) Refuse("of so many axes");
  const auto has = [&](AttrName mask, int entry) { return (c.attr(mask) >> entry & 1) != 0; };
  Operand x = c[0];
  int axis = 0;
  for (int entry = 0; entry < count; ++entry) {
    if (has("ellipsis_mask", entry)) {
      axis = x.rank();
      for (int later = entry + 1; later < count; ++later)
        axis -= has("new_axis_mask", later) ? 0 : 1;
    } else if (has("new_axis_mask", entry)) {
      x = Unsqueezed(x, axis++);
    } else if (has("shrink_axis_mask", entry)) {
      x = Taken(x, axis, ElementOf(AsInt64(c[1]), entry));
    } else {
      x = SliceAxis(c, x, axis++, entry, steps[entry]);
    }
  }
  return x;
}

Operand AsIndex(const Operand& x) { return kIndex.Contains(x.dtype) ? x : AsInt64(x); }

Operand GatherAlong(const Operand& x, const Operand& indices, int64_t axis, int64_t batch_dims) {
  if (batch_dims < 0) batch_dims += indices.rank();
  if (batch_dims == 0) {
    if (x.order.empty()) return Emit("Gather", {x, AsIndex(indices)}, {{"axis", axis}});
    if (indices.shape.IsScalar()) return Taken(x, axis, AsIndex(indices));
    if (indices.shape.rank() != 1) return GatherAlong(InOwnOrder(x), indices, axis, 0);
    return Emit("Gather", {x.Stored(), AsIndex(indices)}, {{"axis", x.StoredAxis(axis)}})
        .Transposed(x.order);
  }
  // GatherND needs the axis right after the batch, and leaves the indices' axes there.
  const int at = NormalizeAxis(axis, x.rank());
  Dims there = AxesUpTo(x.rank());
  std::rotate(there.begin() + batch_dims, there.begin() + at, there.begin() + at + 1);
  const int64_t added = indices.rank() - batch_dims;
  Dims back = AxesUpTo(static_cast<int>(x.rank() - 1 + added));
  std::rotate(back.begin() + batch_dims, back.begin() + batch_dims + added,
              back.begin() + at + added);
  return Emit("GatherND", {x.Transposed(there), Unsqueezed(AsInt64(indices), -1)},
              {{"batch_dims", batch_dims}})
      .Transposed(back);
}

// ONNX's own would count a negative index from the end.
Operand OneHot(const OpCall& c) {
  const int axis = NormalizeAxis(c.attr("axis"), c[0].rank() + 1);
  Operand classes = CountedTo(c[1]);
  for (int after = axis; after < c[0].rank(); ++after) classes = Unsqueezed(classes, -1);
  return Where(Map("Equal", {Unsqueezed(AsInt64(c[0]), axis), classes}), c[2], c[3]);
}

Operand PlacesOfTrue(const OpCall& c) {
  if (c[0].rank() == 0) Refuse("of a scalar");
  return Emit("NonZero", {CastTo(c[0], DType::kBool)}).Transposed({1, 0});
}

Operands UniqueValues(const OpCall& c) {
  Attrs attrs = {{"sorted", 0}};
  if (c[0].rank() > 1) attrs.push_back({"axis", c.Int(1)});
  const Operands found = EmitAll("Unique", {c[0]}, 4, attrs);
  return {found[0], found[2], found[3]};
}

// A binary search of each row, written out: each step settles one bit of the places.
Operand SortedPlaces(const OpCall& c, std::string_view precedes) {
  const Operand count = LengthOf(c[0], 1);
  const auto most = static_cast<uint64_t>(count.constant ? count.constant.ToInt() : INT32_MAX);
  // With one more element, even an empty row has something to read.
  const Operand rows = Padded(c[0], Indices({0, 1}), Indices({0, 0}));
  Operand places = Filled(LengthsOf(c[1]), Index(0));
  for (uint64_t step = std::bit_floor(most); step > 0; step /= 2) {
    const Operand tried = Smaller(places + static_cast<double>(step), count);
    const Operand last = Emit("GatherElements", {rows, tried}, {{"axis", 1}});
    places = Where(Map(precedes, {last, c[1]}), tried, places);
  }
  return places;
}

Operand SuppressOverlaps(const OpCall& c) {
  const auto real = [](const Operand& x) { return CastTo(x, DType::kFloat32); };
  Operands inputs = {Unsqueezed(real(c[0]), 0), Unsqueezed(Unsqueezed(real(c[1]), 0), 0),
                     Listed({c[2]})};
  for (size_t i = 3; i < c.inputs.size(); ++i) inputs.push_back(Reshaped(real(c[i]), {1}));
  return Taken(Emit("NonMaxSuppression", inputs).WithShape({kUnknownDim, 3}), 1, Index(2));
}

}  // namespace

CAPSTAN_EXPORT_RULES(Indexing) {
  rules.Add("Slice", SliceBySizes);
  rules.Add("StridedSlice", SliceByMasks);
  rules.Add("Gather", [](const OpCall& c) { return GatherAlong(c[0], c[1], 0, 0); });
  rules.Add("GatherV2", [](const OpCall& c) {
    return GatherAlong(c[0], c[1], c.Int(2), c.attr("batch_dims"));
  });
  rules.Add("ResourceGather", [](const OpCall& c) {
    const int64_t batch_dims = c.attr("batch_dims");
    return GatherAlong(c[0], c[1], batch_dims < 0 ? batch_dims + c[1].rank() : batch_dims,
                       batch_dims);
  });
  rules.Add("GatherNd ResourceGatherNd",
            [](const OpCall& c) { return Emit("GatherND", {c[0], AsInt64(c[1])}); });
  rules.Add("OneHot", OneHot);
  rules.Add("Where", PlacesOfTrue);
  rules.Add("LowerBound", [](const OpCall& c) { return SortedPlaces(c, "Less"); });
  rules.Add("UpperBound", [](const OpCall& c) { return SortedPlaces(c, "LessOrEqual"); });
  rules.AddAll("Unique UniqueV2 UniqueWithCounts UniqueWithCountsV2", UniqueValues);
  rules.Add("NonMaxSuppressionV2 NonMaxSuppressionV3", SuppressOverlaps);
}

}  // namespace capstan::onnx::exporter
