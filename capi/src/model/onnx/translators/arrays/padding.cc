// Ops that add margins, or crop where a margin is negative.

#include <algorithm>

#include "model/onnx/translator.h"
#include "model/onnx/translators/arrays/stored_axes.h"
#include "model/onnx/translators/math/operands.h"

namespace capstan::onnx {
namespace {

// For each stored axis.
struct PadWidths {
  explicit PadWidths(int rank) : before(rank, 0), after(rank, 0) {}

  bool Adds(size_t axis) const { return before[axis].Or(1) > 0 || after[axis].Or(1) > 0; }
  bool Crops(size_t axis) const { return before[axis].Or(-1) < 0 || after[axis].Or(-1) < 0; }

  Extents before;
  Extents after;
};

// What is added, as the matrix that the stock ops take.
Tensor PaddingsFor(const PadWidths& widths) {
  Extents pairs;
  for (size_t axis = 0; axis < widths.before.size(); ++axis) {
    pairs.push_back(widths.before[axis].AtLeast(0));
    pairs.push_back(widths.after[axis].AtLeast(0));
  }
  const Dims shape = {std::ssize(widths.before), 2};
  const std::optional<Dims> known = NumbersIn(pairs);
  return known ? Literal(Tensor::OfInts(*known, DType::kInt64).Reshaped(shape))
               : Reshape(Packed(pairs), shape);
}

Tensor WithoutNegativeMargins(const Tensor& x, const PadWidths& widths) {
  Extents begin(x.rank(), 0);
  Extents size(x.rank(), -1);
  bool crops = false;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!widths.Crops(axis)) continue;
    crops = true;
    begin[axis] = (widths.before[axis] * -1).AtLeast(0);
    size[axis] = Extent::Of(x, axis) - begin[axis] - (widths.after[axis] * -1).AtLeast(0);
    Check(size[axis].Or(0) >= 0, "the pads remove more of an axis than it has");
    // To Slice, a size of -1 is the rest and no error.
    size[axis] = size[axis].Replacing(-1, -2);
  }
  return crops ? Call<"Slice">({x, Packed(begin), Packed(size)}) : x;
}

Tensor PaddedWithElement(Tensor x, const PadWidths& widths, const Tensor& element) {
  const auto adds = [&](int64_t axis) { return widths.Adds(axis); };
  if (std::ranges::any_of(AxesBetween(0, x.rank()), adds)) {
    const bool is_zero = !element || ConstantNumber(element) == 0.0;
    x = is_zero ? Call<"Pad">({x, PaddingsFor(widths)})
                : Call<"PadV2">({x, PaddingsFor(widths), OnlyElement(element, "constant_value")});
  }
  return WithoutNegativeMargins(x, widths);
}

// Which of `length` elements belongs at each of `positions`, which may lie outside them.
Tensor SourcesOf(const Tensor& positions, const Extent& length, std::string_view mode) {
  if (mode == "wrap") return Call<"FloorMod">({positions, length.tensor()});
  if (mode == "edge") {
    return Call<"ClipByValue">({positions, Extent(0).tensor(), (length - 1).tensor()});
  }
  const Tensor period = ((length - 1) * 2).AtLeast(1).tensor();
  const Tensor phase = Call<"FloorMod">({positions, period});
  return Call<"Minimum">({phase, period - phase});
}

Tensor PaddedWithItself(Tensor x, const PadWidths& widths, std::string_view mode) {
  x = WithoutNegativeMargins(x, widths);
  const auto mirrors_once = [&](int64_t axis) {
    const int64_t widest = widths.before[axis].AtLeast(widths.after[axis]).Or(INT64_MAX);
    return widest <= 0 || widest < x.dim(axis);
  };
  if (mode == "reflect" && std::ranges::all_of(AxesBetween(0, x.rank()), mirrors_once)) {
    return Call<"MirrorPad">({x, PaddingsFor(widths)}, {{"mode", "REFLECT"}});
  }
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!widths.Adds(axis)) continue;
    const Extent length = Extent::Of(x, axis);
    Check(!length.Is(0), "an empty axis cannot be padded in the mode '{}'", mode);
    const Extent before = widths.before[axis].AtLeast(0);
    const Tensor positions =
        PositionsUpTo(before + length + widths.after[axis].AtLeast(0)) - before.tensor();
    x = Call<"GatherV2">({x, SourcesOf(positions, length, mode), Int(axis)});
  }
  return x;
}

Value PadData(const NodeCall& n) {
  const Value& x = n.value(0);
  const std::string mode = n.choice_attr("mode", {"constant", "reflect", "edge", "wrap"});
  const Extents pads = ExtentsIn(n, 1, "pads");
  const Dims axes = n.has(3) ? DistinctAxes(n.KnownInts(3), x.rank()) : AxesBetween(0, x.rank());
  Check(pads.size() == 2 * axes.size(), "{} axes need {} pads, got {}", axes.size(),
        2 * axes.size(), pads.size());
  if (axes.empty()) return x;
  PadWidths widths(x.rank());
  for (size_t i = 0; i < axes.size(); ++i) {
    widths.before[x.StoredAxis(axes[i])] = pads[i];
    widths.after[x.StoredAxis(axes[i])] = pads[axes.size() + i];
  }
  if (mode != "constant") return x.WithStored(PaddedWithItself(x.stored(), widths, mode));
  const Tensor element =
      n.has_attr("value") ? Scalar(n.float_attr("value"), x.dtype()) : n.optional(2);
  return x.WithStored(PaddedWithElement(x.stored(), widths, element));
}

Value CenterCropPad(const NodeCall& n) {
  const Value& x = n.value(0);
  const Extents shape = ExtentsIn(n, 1);
  const Dims axes =
      n.has_attr("axes") ? DistinctAxes(n.ints_attr("axes"), x.rank()) : AxesBetween(0, x.rank());
  Check(shape.size() == axes.size(), "{} axes need as many lengths, got {}", axes.size(),
        shape.size());
  PadWidths widths(x.rank());
  for (size_t i = 0; i < axes.size(); ++i) {
    Check(shape[i].Or(0) >= 0, "the shape has the length {}", shape[i].Or(0));
    const int at = x.StoredAxis(axes[i]);
    const Extent growth = shape[i] - Extent::Of(x, axes[i]);
    widths.before[at] = growth.DividedTowardZero(2);
    widths.after[at] = growth - widths.before[at];
  }
  return x.WithStored(PaddedWithElement(x.stored(), widths, Tensor()));
}

}  // namespace

CAPSTAN_ONNX_FAMILY(Padding) {
  ops.Add("Pad(data, pads, constant_value, axes) mode pads value", KeepingElementType<PadData>);
  ops.Add("CenterCropPad(input_data, shape) axes", CenterCropPad);
}

}  // namespace capstan::onnx
