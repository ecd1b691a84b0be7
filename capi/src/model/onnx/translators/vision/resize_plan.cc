#include "model/onnx/translators/vision/resize_plan.h"

#include <cmath>

#include "model/onnx/translators/vision/support.h"

namespace capstan::onnx::vision {
namespace {

std::optional<double> KnownReal(const Tensor& scalar) {
  if (!scalar.has_data()) return std::nullopt;
  return scalar.dtype() == DType::kFloat64 ? *scalar.data<double>() : *scalar.data<float>();
}

// The elements of a vector of settings, which get no gradient.
Tensors RealsOf(const char* name, const Tensor& vector, int count, DType real) {
  RequireFloating(name, vector);
  RequireShape(name, vector, {count});
  const Tensor source = vector.Known() != nullptr ? *vector.Known() : vector;
  return FoldedIfKnown({source}, [&] {
    return CallAll<"Unpack">({Cast(Call<"StopGradient">({source}), real)}, {{"num", count}});
  });
}

// In float32, whose rounding decides the length in ONNX Runtime.
Extent ScaledLength(const Extent& length, const Tensor& scale, double addend) {
  const Tensor factor = length.tensor(DType::kFloat32);
  return Extent(FoldedIfKnown({factor, scale}, [&] {
    const Tensor product = factor * Cast(scale, DType::kFloat32) + addend;
    return Tensors{Cast(Call<"Floor">({product}), DType::kInt64)};
  })[0]);
}

void ApplyScales(std::vector<ResizedAxis>& axes, const Tensors& scales) {
  for (size_t i = 0; i < axes.size(); ++i) {
    ResizedAxis& axis = axes[i];
    axis.scale = scales[i];
    const std::optional<double> scale = axis.KnownScale();
    if (scale) {
      Check(*scale > 0 &&
                *scale * static_cast<double>(std::max<int64_t>(axis.input.Or(1), 1)) <= INT32_MAX,
            "scales must be positive and give 32-bit lengths, got {} for axis {}", *scale,
            axis.axis);
    }
    if (scale && *scale == std::floor(*scale)) {
      axis.output = axis.input * static_cast<int64_t>(*scale);
      axis.scale_is_ratio = true;
      continue;
    }
    axis.output = ScaledLength(axis.input, axis.scale, 0);
    axis.scale_is_ratio =
        scale && axis.input.is_known() &&
        static_cast<double>(axis.output.Or(0)) == *scale * static_cast<double>(axis.input.Or(0));
  }
}

void ApplySizes(std::vector<ResizedAxis>& axes, const Extents& sizes, const std::string& policy,
                DType real) {
  Tensors ratios;
  for (size_t i = 0; i < axes.size(); ++i) {
    ResizedAxis& axis = axes[i];
    const int64_t size = sizes[i].Or(0);
    Check(size >= 0 && size <= INT32_MAX && (size == 0 || !axis.input.Is(0)),
          "axis {} cannot be resized to a length of {}", axis.axis, size);
    axis.output = sizes[i];
    axis.scale_is_ratio = policy == "stretch";
    const Tensor from = axis.input.tensor(real);
    const Tensor to = axis.output.tensor(real);
    axis.scale = FoldedIfKnown({from, to}, [&] {
      return Tensors{Select(Call<"Equal">({from, to}), Scalar(1, real), to / from)};
    })[0];
    ratios.push_back(axis.scale);
  }
  if (policy == "stretch") return;
  const Tensor scale = FoldedIfKnown(ratios, [&] {
    const Tensors all = {Call<"Pack">(ratios), Int(0)};
    return policy == "not_larger" ? CallAll<"Min">(all) : CallAll<"Max">(all);
  })[0];
  for (ResizedAxis& axis : axes) {
    axis.scale = scale;
    axis.output = ScaledLength(axis.input, scale, 0.5);
  }
}

std::vector<ResizedAxis> NamedAxes(const NodeCall& n) {
  const Value& x = n.value(0);
  Check(x.rank() > 0, "X must not be a scalar");
  Dims named = n.ints_attr("axes");
  if (named.empty()) {
    for (int axis = 0; axis < x.rank(); ++axis) named.push_back(axis);
  }
  std::vector<ResizedAxis> axes;
  for (const int64_t given : named) {
    const int axis = NormalizeAxis(given, x.rank());
    Check(std::ranges::count(axes, axis, &ResizedAxis::axis) == 0, "axes has a repeat: {}", named);
    axes.push_back({.axis = axis, .input = Extent::Of(x, axis)});
  }
  return axes;
}

Tensor OldScales(const NodeCall& n) {
  if (!n.has_attr("scales")) return n.input(1);
  const std::vector<float> scales = n.floats_attr("scales");
  return Literal(Tensor::Copy(DType::kFloat32, {std::ssize(scales)}, scales.data()));
}

}  // namespace

std::optional<double> ResizedAxis::KnownScale() const { return KnownReal(scale); }

ResizePlan::ResizePlan(const NodeCall& n, bool is_upsample)
    : mode(n.choice_attr("mode", {"nearest", "linear", "cubic"})),
      antialias(n.flag("antialias")),
      exclude_outside(n.flag("exclude_outside")),
      cubic_coeff_a(n.float_attr("cubic_coeff_a", -0.75F)),
      axes(NamedAxes(n)) {
  if (mode != "nearest") real = WorkingType(n.value(0).dtype());
  const auto count = static_cast<int>(axes.size());
  if (is_upsample || n.opset() < 11) {
    ApplyScales(axes, RealsOf("scales", OldScales(n), count, real));
  } else {
    transformation =
        n.choice_attr("coordinate_transformation_mode",
                      {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                       "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"});
    nearest_mode =
        n.choice_attr("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
    // An empty tensor stands for one that is left out.
    const auto is_given = [&](size_t i) { return n.has(i) && n.value(i).stored().size() != 0; };
    if (is_given(2) && is_given(3)) {
      // In a trace, either may yet turn out to be empty.
      ListLength("scales", n.value(2));
      ListLength("sizes", n.value(3));
    }
    Check(is_given(2) != is_given(3), "exactly one of scales and sizes must be given");
    if (is_given(2)) {
      ApplyScales(axes, RealsOf("scales", n.input(2), count, real));
    } else {
      RequireShape("sizes", n.value(3), {count});
      ApplySizes(
          axes, ListedIn(n, 3, count),
          n.choice_attr("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"}),
          real);
    }
  }
  if (crops()) {
    const Tensors roi = RealsOf("roi", n.input(1), 2 * count, real);
    for (int i = 0; i < count; ++i) {
      axes[i].roi_start = roi[i];
      axes[i].roi_end = roi[count + i];
    }
  }
  std::erase_if(axes, [&](const ResizedAxis& axis) {
    return axis.KnownScale() == 1 &&
           (!crops() || (KnownReal(axis.roi_start) == 0 && KnownReal(axis.roi_end) == 1));
  });
}

Tensor ResizePlan::Positions(const ResizedAxis& axis) const {
  const Tensor x = CountUp(axis.output, real);
  const Tensor input = axis.input.tensor(real);
  const Tensor output = axis.output.tensor(real);
  const Tensor one = Scalar(1, real);
  const auto unless_single = [&](const Tensor& positions, const Tensor& single) {
    return Select(Call<"Greater">({output, one}), positions, single);
  };
  if (transformation == "asymmetric") return x / axis.scale;
  if (transformation == "align_corners") {
    return unless_single(x * (input - 1) / (output - 1), Scalar(0, real));
  }
  if (crops()) {
    const Tensor last = input - 1;
    return unless_single(
        axis.roi_start * last + x * (axis.roi_end - axis.roi_start) * last / (output - 1),
        (axis.roi_start + axis.roi_end) * 0.5 * last);
  }
  const Tensor centers = (x + 0.5) / axis.scale;
  if (transformation == "tf_half_pixel_for_nn") {
    return Select(Call<"Equal">({axis.scale, one}), x, centers);
  }
  if (transformation == "pytorch_half_pixel") return unless_single(centers - 0.5, Scalar(0, real));
  if (transformation == "half_pixel") return centers - 0.5;
  return input * 0.5 * (1 - output / (axis.scale * input)) + centers - 0.5;
}

}  // namespace capstan::onnx::vision
