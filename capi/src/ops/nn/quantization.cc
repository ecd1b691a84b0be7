// Rounding to what a narrow integer could hold, with the result left in floating point. Each step
// is an op of its own, in TensorFlow's order, since one rounding more or less can move a level.

#include <cmath>
#include <limits>

#include "core/dispatch.h"
#include "ops/array/array_support.h"
#include "runtime/frame.h"
#include "runtime/table/image_layout.h"

namespace capstan {
namespace {

// The levels for each range, as tensors that broadcast against the input.
struct Levels {
  Levels(DType dtype, const Shape& shape)
      : low(Tensor::Allocate(dtype, shape)),
        high(Tensor::Allocate(dtype, shape)),
        step(Tensor::Allocate(dtype, shape)),
        per_unit(Tensor::Allocate(dtype, shape)) {}

  template <typename T>
  void Set(int64_t i, T lowest, T highest, T distance, T inverse_distance) const {
    low.data<T>()[i] = lowest;
    high.data<T>()[i] = highest;
    step.data<T>()[i] = distance;
    per_unit.data<T>()[i] = inverse_distance;
  }
  Tensor Clamp(const Tensor& x) const { return Call<"Maximum">({Call<"Minimum">({x, high}), low}); }

  Tensor low;
  Tensor high;
  Tensor step;
  Tensor per_unit;
};

Tensor RoundHalfUp(const Tensor& x) { return Call<"Floor">({x + 0.5}); }

Tensor OnesBetween(const Tensor& x, const Tensor& low, const Tensor& high) {
  const Tensor inside =
      Call<"LogicalAnd">({Call<"GreaterEqual">({x, low}), Call<"LessEqual">({x, high})});
  return Cast(inside, x.dtype());
}

// FakeQuant*: a range is moved until zero is one of its levels.

enum class Ranges : uint8_t { kAttrs, kScalars, kPerChannel };

// Input `x` is what is rounded, and the bounds follow it.
void FakeQuantShape(ShapeContext& c, Ranges ranges, int x) {
  const int64_t bits = c.attr<int64_t>("num_bits");
  Check(bits >= 2 && bits <= 16, "num_bits must be from 2 to 16, got {}", bits);
  c.SetShape(0, c.SameShape(0, x));
  if (ranges == Ranges::kAttrs) {
    Check(c.attr<float>("min") < c.attr<float>("max"), "min must be below max, got {} and {}",
          c.attr<float>("min"), c.attr<float>("max"));
    return;
  }
  const Shape bounds = ranges == Ranges::kScalars ? Shape() : Shape{c.WithRankAtLeast(x, 1)[-1]};
  for (int i = 1; i <= 2; ++i) {
    ExpectShape(c, x + i, bounds);
    if (i < c.num_outputs()) c.SetShape(i, bounds);
  }
}

// A range from 0 to 0 is one that training has not set yet. It reaches `unset_reach` either way.
Levels NudgedLevels(const KernelContext& c, Ranges ranges, int x, float unset_reach) {
  const bool has_attrs = ranges == Ranges::kAttrs;
  const Tensor mins = has_attrs ? Tensor::Of(c.attr<float>("min")) : c.input(x + 1);
  const Tensor maxes = has_attrs ? Tensor::Of(c.attr<float>("max")) : c.input(x + 2);
  const float first = c.attr<bool>("narrow_range") ? 1 : 0;
  const auto last = static_cast<float>((1 << c.attr<int64_t>("num_bits")) - 1);
  Levels levels(DType::kFloat32, mins.shape());
  for (int64_t i = 0; i < mins.size(); ++i) {
    const float min = mins.data<float>()[i];
    const float max = maxes.data<float>()[i];
    if (min == 0 && max == 0) {
      levels.Set(i, -unset_reach, unset_reach, 1.0F, 1.0F);
      continue;
    }
    const float step = (max - min) / (last - first);
    const float zero = std::round(std::clamp(first - min / step, first, last));
    levels.Set(i, (first - zero) * step, (last - zero) * step, step, (last - first) / (max - min));
  }
  return levels;
}

void FakeQuant(KernelContext& c, Ranges ranges) {
  const FrameScope unrecorded(EmptyFrame());
  const Levels levels = NudgedLevels(c, ranges, 0, 0);
  const Tensor zero = RoundHalfUp(-levels.low * levels.per_unit);
  Tensor y = levels.Clamp(c.input(0)) - levels.low;
  y = ranges == Ranges::kScalars ? y / levels.step : y * levels.per_unit;
  c.SetOutput(0, RoundHalfUp(y - zero) * levels.step);
}

void FakeQuantGrad(KernelContext& c, Ranges ranges) {
  const FrameScope unrecorded(EmptyFrame());
  const Levels levels = NudgedLevels(c, ranges, 1, std::numeric_limits<float>::infinity());
  const Tensor& grad = c.input(0);
  const Tensor& x = c.input(1);
  c.SetOutput(0, grad * OnesBetween(x, levels.low, levels.high));
  if (ranges == Ranges::kAttrs) return;
  c.SetOutput(1, SumLike(Masked(Call<"Less">({x, levels.low}), grad), levels.low));
  c.SetOutput(2, SumLike(Masked(Call<"Greater">({x, levels.high}), grad), levels.high));
}

GradientRule ByGradientOp(const std::string& name) {
  return [name](const Backward& b) {
    Tensors inputs = {b.grad(0)};
    for (int i = 0; i < b.num_inputs(); ++i) inputs.push_back(b.input(i));
    return CallAll(GetOp(name), inputs, AttrsOf(b.op()));
  };
}

void AddFakeQuant(OpTable& ops, const std::string& name, Ranges ranges) {
  const bool has_attrs = ranges == Ranges::kAttrs;
  const char* bounds = has_attrs ? "" : ", min: float32, max: float32";
  const std::string attrs = fmt::format("[{}num_bits: int = 8, narrow_range: bool = false]",
                                        has_attrs ? "min: float = -6, max: float = 6, " : "");
  ops.Add(fmt::format("{}(inputs: float32{}) -> (outputs: float32) {}", name, bounds, attrs))
      .Shape([ranges](ShapeContext& c) { FakeQuantShape(c, ranges, 0); })
      .Kernel([ranges](KernelContext& c) { FakeQuant(c, ranges); })
      .Gradient(Saves::AllInputs(), ByGradientOp(name + "Gradient"));
  const char* outputs = has_attrs ? "backprops: float32"
                                  : "backprops_wrt_input: float32, backprop_wrt_min: float32,"
                                    " backprop_wrt_max: float32";
  ops.Add(fmt::format("{}Gradient(gradients: float32, inputs: float32{}) -> ({}) {}", name, bounds,
                      outputs, attrs))
      .Shape([ranges](ShapeContext& c) { FakeQuantShape(c, ranges, 1); })
      .Kernel([ranges](KernelContext& c) { FakeQuantGrad(c, ranges); })
      .NotDifferentiable();
}

// QuantizeAndDequantize*: the levels are multiples of one step, and just cover the range.

// The earlier versions lack some attrs.
template <typename T>
T AttrOr(const ShapeContext& c, AttrName name, const T& otherwise) {
  return c.op().def().IndexOf(name) >= 0 ? c.attr<T>(name) : otherwise;
}

// The shape of the bounds for input `x`. An axis of -1 means one range for all of it.
Shape BoundsShape(const ShapeContext& c, int x) {
  const int64_t axis = AttrOr<int64_t>(c, "axis", -1);
  Check(axis >= -1 && axis < (c.shape(x).has_rank() ? c.shape(x).rank() : kMaxRank),
        "axis must be -1 or an axis of {}, got {}", c.input(x), axis);
  return axis < 0 ? Shape() : Shape{c.shape(x)[axis]};
}

// The same, with dimensions of 1 for the other axes.
Shape AlignedBoundsShape(const KernelContext& c, int x) {
  Dims dims(c.input(x).rank(), 1);
  if (const int64_t axis = AttrOr<int64_t>(c, "axis", -1); axis >= 0) dims[axis] = c.shape(x)[axis];
  return dims;
}

std::optional<int64_t> BitsOf(const ShapeContext& c) {
  if (c.num_inputs() < 4) return c.attr<int64_t>("num_bits");
  c.WithRank(3, 0);
  return c.KnownInt(3);
}

void RoundTripShape(ShapeContext& c) {
  const int64_t most = c.attr<bool>("signed_input") ? 61 : 62;
  const int64_t bits = BitsOf(c).value_or(1);
  Check(bits >= 1 && bits <= most, "num_bits must be from 1 to {}, got {}", most, bits);
  const Shape bounds = BoundsShape(c, 0);
  if (c.num_inputs() > 1) {
    for (int i = 1; i <= 2; ++i) ExpectShape(c, i, bounds);
  }
  c.SetShape(0, c.shape(0));
}

// The lower bounds for side 0, and the upper ones for side 1.
Tensor RoundTripBounds(const KernelContext& c, int side) {
  const Tensor& x = c.input(0);
  if (c.attr<bool>("range_given")) {
    if (c.num_inputs() > 1) return c.input(1 + side);
    return ScalarLike(side == 0 ? c.attr<float>("input_min") : c.attr<float>("input_max"), x);
  }
  Dims others;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (axis != AttrOr<int64_t>(c, "axis", -1)) others.push_back(axis);
  }
  return side == 0 ? Call<"Min">({x, Ints(others)}) : Call<"Max">({x, Ints(others)});
}

template <typename T>
void CoverRange(const Levels& levels, int64_t i, T min, T max, T first, T last) {
  constexpr T kUnlimited = std::numeric_limits<T>::max();
  const T by_min = first * min > 0 ? first / min : kUnlimited;
  const T by_max = last * max > 0 ? last / max : kUnlimited;
  if (by_min < by_max) {
    levels.Set(i, min, last * (min / first), min / first, by_min);
  } else {
    levels.Set(i, first * (max / last), max, max / last, by_max);
  }
}

void RoundTrip(KernelContext& c) {
  const FrameScope unrecorded(EmptyFrame());
  const Tensor& x = c.input(0);
  const bool is_given = c.attr<bool>("range_given");
  if (x.size() == 0 && !is_given) return c.SetOutput(0, x);
  const bool is_signed = c.attr<bool>("signed_input");
  const int64_t last = (int64_t{1} << (BitsOf(c).value_or(1) - (is_signed ? 1 : 0))) - 1;
  const int64_t first = is_signed ? -last - (AttrOr(c, "narrow_range", false) ? 0 : 1) : 0;
  const Tensor mins = RoundTripBounds(c, 0);
  const Tensor maxes = RoundTripBounds(c, 1);
  const Levels levels(x.dtype(), AlignedBoundsShape(c, 0));
  DispatchFloating(x.dtype(), [&]<typename T>() {
    for (int64_t i = 0; i < mins.size(); ++i) {
      const T min = mins.data<T>()[i];
      const T max = maxes.data<T>()[i];
      Check(!is_given || min <= max, "input_min must not exceed input_max, got {} and {}", min,
            max);
      CoverRange<T>(levels, i, min, max, first, last);
    }
  });
  const Tensor scaled = (is_given ? levels.Clamp(x) : x) * levels.per_unit;
  const bool rounds_up = AttrOr<std::string>(c, "round_mode", "") == "HALF_UP";
  c.SetOutput(0, (rounds_up ? RoundHalfUp(scaled) : Call<"Rint">({scaled})) * levels.step);
}

void RoundTripGradShape(ShapeContext& c) {
  c.SetShape(0, c.SameShape(0, 1));
  const Shape bounds = BoundsShape(c, 1);
  for (int i = 1; i <= 2; ++i) {
    ExpectShape(c, i + 1, bounds);
    c.SetShape(i, bounds);
  }
}

void RoundTripGrad(KernelContext& c) {
  const FrameScope unrecorded(EmptyFrame());
  const Shape aligned = AlignedBoundsShape(c, 1);
  c.SetOutput(0, c.input(0) * OnesBetween(c.input(1), c.input(2).Reshaped(aligned),
                                          c.input(3).Reshaped(aligned)));
  c.AllocateZeros(1);
  c.AllocateZeros(2);
}

}  // namespace

CAPSTAN_OP_FAMILY(Quantization) {
  AddFakeQuant(ops, "FakeQuantWithMinMaxArgs", Ranges::kAttrs);
  AddFakeQuant(ops, "FakeQuantWithMinMaxVars", Ranges::kScalars);
  AddFakeQuant(ops, "FakeQuantWithMinMaxVarsPerChannel", Ranges::kPerChannel);

  const auto add = [&](const std::string& rest) {
    return ops.Add("QuantizeAndDequantize" + rest).Shape(RoundTripShape).Kernel(Widened(RoundTrip));
  };
  const std::string bounded = "(input: T, input_min: T, input_max: T";
  const std::string with_bits =
      ") -> (output: T) [signed_input: bool = true, num_bits: int = 8, range_given: bool = false, ";
  const std::string with_axis = "narrow_range: bool = false, axis: int = -1]";
  const std::string with_mode = bounded + with_bits +
                                "T: floating, round_mode: HALF_TO_EVEN|HALF_UP = 'HALF_TO_EVEN', " +
                                with_axis;
  const GradientRule straight_through = [](const Backward& b) { return b.grad(0); };
  add("(input: T" + with_bits + "input_min: float = 0, input_max: float = 0, T: floating]")
      .Gradient(Saves::Shapes(), straight_through)
      .Internal();
  add("V2" + with_mode).Gradient(Saves::Shapes(), straight_through).Internal();
  add("V3" + bounded + ", num_bits: int32) -> (output: T) [signed_input: bool = true," +
      " range_given: bool = true, T: floating, " + with_axis)
      .Gradient(Saves::Shapes(), straight_through);
  add("V4" + with_mode).Gradient(Saves::AllInputs(), ByGradientOp("QuantizeAndDequantizeV4Grad"));

  ops.Add(
         "QuantizeAndDequantizeV4Grad(gradients: T, input: T, input_min: T, input_max: T) ->"
         " (input_backprop: T, input_min_backprop: T, input_max_backprop: T)"
         " [T: floating, axis: int = -1]")
      .Shape(RoundTripGradShape)
      .Kernel(RoundTripGrad)
      .Gradient(Saves::Input(1, 2, 3), [](const Backward& b) {
        return Call<"QuantizeAndDequantizeV4Grad">({b.grad(0), b.input(1), b.input(2), b.input(3)},
                                                   AttrsOf(b.op()));
      });
}

}  // namespace capstan
