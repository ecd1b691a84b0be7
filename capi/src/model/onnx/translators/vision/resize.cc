#include <cmath>

#include "model/onnx/translator.h"
#include "model/onnx/translators/vision/resize_plan.h"
#include "model/onnx/translators/vision/support.h"

namespace capstan::onnx::vision {
namespace {

// Whether a stock resize gives the same along that axis, with the attrs of ResizeByStockOp.
bool SuitsStockResize(const ResizePlan& plan, const ResizedAxis& axis) {
  const std::string& how = plan.transformation;
  const std::optional<double> scale = axis.KnownScale();
  const bool is_multiple = scale && *scale >= 1 && *scale == std::floor(*scale);
  if (axis.output.Is(0) || plan.crops()) return false;
  if (plan.mode == "nearest") {
    // With any other scale, rounding would now and then choose another pixel.
    const bool rounds = plan.nearest_mode.starts_with("round");
    const bool is_centered = how != "asymmetric" && how != "tf_half_pixel_for_nn";
    return is_multiple && axis.scale_is_ratio && how != "align_corners" &&
           plan.nearest_mode != "ceil" && rounds == is_centered;
  }
  if (plan.mode != "linear" || (plan.antialias && scale.value_or(0) < 1)) return false;
  if (how == "align_corners") return true;
  if (how == "pytorch_half_pixel" && !is_multiple && axis.output.Or(1) == 1) {
    return false;
  }
  return axis.scale_is_ratio && how != "tf_half_pixel_for_nn";
}

// Resizes the height and width of images, if a stock op can, and takes them off the plan.
Value ResizeByStockOp(ResizePlan& plan, const Value& x) {
  const bool is_nearest = plan.mode == "nearest";
  const bool has_kernel = is_nearest ? kFloating.Contains(x.dtype()) || kInteger.Contains(x.dtype())
                                     : x.dtype() == DType::kFloat32;
  if (x.rank() != 4 || !has_kernel || x.dim(2) == 0) return x;
  const auto changes = [&](int axis) {
    return std::ranges::count(plan.axes, axis, &ResizedAxis::axis) > 0;
  };
  // Models that came from TensorFlow resize with the channels last.
  const int first = changes(1) && !changes(3) ? 1 : 2;
  const auto is_spatial = [&](const ResizedAxis& a) {
    return a.axis == first || a.axis == first + 1;
  };
  if ((!changes(first) && !changes(first + 1)) || (first == 2 && x.dim(3) == 0)) return x;
  Extents area = {Extent::Of(x, first), Extent::Of(x, first + 1)};
  for (const ResizedAxis& axis : plan.axes) {
    if (!is_spatial(axis)) continue;
    if (!SuitsStockResize(plan, axis)) return x;
    area[axis.axis - first] = axis.output;
  }
  std::erase_if(plan.axes, is_spatial);
  const Tensors inputs = {first == 1 ? x.tensor() : ChannelsLast(x), Packed(area, DType::kInt32)};
  const bool aligns = plan.transformation == "align_corners";
  const bool centers = is_nearest || (!aligns && plan.transformation != "asymmetric");
  const Attrs attrs = {{"align_corners", aligns}, {"half_pixel_centers", centers}};
  const Tensor y = is_nearest ? Call<"ResizeNearestNeighbor">(inputs, attrs)
                              : Call<"ResizeBilinear">(inputs, attrs);
  return first == 1 ? y : FromChannelsLast(y);
}

Tensor RoundedPositions(const ResizePlan& plan, const ResizedAxis& axis, const Tensor& positions) {
  if (plan.nearest_mode == "round_prefer_floor") return Call<"Ceil">({positions - 0.5});
  if (plan.nearest_mode == "round_prefer_ceil") return Call<"Floor">({positions + 0.5});
  if (plan.nearest_mode == "floor") return Call<"Floor">({positions});
  if (plan.nearest_mode == "ceil") return Call<"Ceil">({positions});
  return Select(Call<"Less">({axis.scale, ScalarLike(1, axis.scale)}), Call<"Ceil">({positions}),
                Call<"Floor">({positions}));
}

// The pixels that each output blends and their weights, both [taps, outputs].
std::pair<Tensor, Tensor> FilterTaps(const ResizePlan& plan, const ResizedAxis& axis,
                                     const Tensor& positions) {
  const DType dtype = positions.dtype();
  const Tensor zero = Scalar(0, dtype);
  const Tensor one = Scalar(1, dtype);
  Extent radius = plan.mode == "linear" ? 1 : 2;
  Tensor sharpness = one;
  if (plan.antialias) {
    // The lower bound matters only for an empty output, and keeps its taps few.
    sharpness = Clamped(Cast(axis.scale, dtype), 0.25 / (axis.input + 1).tensor(dtype), one);
    radius = Extent(Cast(Call<"Ceil">({radius.tensor(dtype) / sharpness}), DType::kInt64));
  }
  const Tensor low = Call<"Floor">({positions});
  const Tensor pixels = low + WithAxis(CountUp(radius * 2, dtype) - (radius - 1).tensor(dtype), 1);
  const Tensor distances = Call<"Abs">({pixels - positions}) * sharpness;
  Tensor weights = plan.mode == "linear" ? Call<"Maximum">({1 - distances, zero})
                                         : CubicWeight(distances, plan.cubic_coeff_a);
  if (plan.exclude_outside) weights = Select(IsWithin(pixels, axis.input), weights, zero);
  if (plan.exclude_outside || plan.antialias) {
    weights = Call<"DivNoNan">({weights, Sum(weights, Int(0))});
  }
  // A tap with no weight must not bring in a neighbour's NaN.
  return {Select(Call<"Equal">({weights, zero}), low, pixels), weights};
}

// How one axis is resampled.
struct AxisTable {
  Tensor pixels;
  Tensor weights;     // Absent for the nearest pixel.
  Tensor is_outside;  // Absent unless the node crops.
};

AxisTable TableFor(const ResizePlan& plan, const ResizedAxis& axis, DType sums) {
  const Tensors operands = {axis.input.tensor(), axis.output.tensor(), axis.scale, axis.roi_start,
                            axis.roi_end};
  const Tensors table = FoldedIfKnown(operands, [&] {
    const Tensor positions = plan.Positions(axis);
    const auto [pixels, weights] =
        plan.mode == "nearest" ? std::pair(RoundedPositions(plan, axis, positions), Tensor())
                               : FilterTaps(plan, axis, Cast(positions, sums));
    const auto bounded = [&](const Tensor& x) {
      return Clamped(x, ScalarLike(0, x), (axis.input - 1).tensor(x.dtype()));
    };
    return Tensors{Cast(bounded(pixels), DType::kInt64), weights,
                   plan.crops() ? Call<"NotEqual">({positions, bounded(positions)}) : Tensor()};
  });
  return {table[0], table[1], table[2]};
}

// ONNX Runtime truncates a plain linear blend of integers, and rounds any other.
Tensor BackToIntegers(const ResizePlan& plan, const Tensor& y, DType dtype) {
  Tensor whole = Call<"Rint">({y});
  if (plan.mode == "linear" && !plan.antialias) {
    whole = Select(Call<"Less">({Call<"Abs">({y - whole}), ScalarLike(1e-4, y)}), whole, y);
  }
  const bool is_unsigned = kUnsigned.Contains(dtype);
  const double end = std::ldexp(1.0, static_cast<int>(8 * SizeOf(dtype)) - (is_unsigned ? 0 : 1));
  const double most = std::floor(std::nextafter(end, 0.0));
  return Cast(Clamped(whole, ScalarLike(is_unsigned ? 0 : -end, y), ScalarLike(most, y)), dtype);
}

Value Resample(const NodeCall& n, bool is_upsample) {
  ResizePlan plan(n, is_upsample);
  Value x = n.value(0);
  if (plan.axes.empty()) return x;
  const DType dtype = x.dtype();
  DType sums = dtype;
  if (plan.mode != "nearest") {
    Check(kFloating.Contains(dtype) || kInteger.Contains(dtype),
          "mode '{}' needs real numbers, got {}", plan.mode, dtype);
    sums = kInteger.Contains(dtype) ? DType::kFloat64 : plan.real;
  }
  x = ResizeByStockOp(plan, x.WithStored(Cast(x.stored(), sums)));
  Tensor y = x.stored();
  Tensor is_outside;
  for (const ResizedAxis& axis : plan.axes) {
    const AxisTable table = TableFor(plan, axis, sums);
    const int stored = x.StoredAxis(axis.axis);
    y = Take(y, table.pixels, stored);
    if (table.weights) {
      Extents spread = ExtentsOf(table.weights);
      spread.resize(x.rank() - stored + 1, 1);
      y = Sum(y * Reshaped(table.weights, spread), Int(stored));
    }
    if (table.is_outside) {
      const Tensor mask = AlongAxis(table.is_outside, stored, x.rank());
      is_outside = is_outside ? Call<"LogicalOr">({is_outside, mask}) : mask;
    }
  }
  if (is_outside) y = Select(is_outside, Scalar(n.float_attr("extrapolation_value", 0), sums), y);
  const bool blends_integers = sums != dtype && kInteger.Contains(dtype);
  return x.WithStored(blends_integers ? BackToIntegers(plan, y, dtype) : Cast(y, dtype));
}

}  // namespace

CAPSTAN_ONNX_FAMILY(Resizing) {
  ops.Add(
      "Resize(X, roi, scales, sizes) antialias axes coordinate_transformation_mode cubic_coeff_a "
      "exclude_outside extrapolation_value keep_aspect_ratio_policy mode nearest_mode",
      [](const NodeCall& n) { return Resample(n, false); });
  ops.Add("Upsample(X, scales) mode scales", [](const NodeCall& n) { return Resample(n, true); });
}

}  // namespace capstan::onnx::vision
