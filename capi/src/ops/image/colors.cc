#include "cpu/signal/colors.h"

#include <cmath>

#include "ops/op_family.h"

namespace capstan {
namespace {

void AdjustHue(KernelContext& c) {
  const float delta = *c.input(1).data<float>();
  Check(std::isfinite(delta), "delta must be finite, got {}", delta);
  cpu::ShiftHue(c.input(0).data<float>(), c.input(0).size() / 3, delta,
                c.AllocateInPlace(0).data<float>());
}

void AdjustSaturation(KernelContext& c) {
  cpu::ScaleSaturation(c.input(0).data<float>(), c.input(0).size() / 3, *c.input(1).data<float>(),
                       c.AllocateInPlace(0).data<float>());
}

void AdjustContrast(KernelContext& c) {
  const Tensor& images = c.input(0);
  const Tensor& out = c.AllocateInPlace(0);
  if (images.size() == 0) return;
  cpu::ScaleContrast(images.data<float>(), images.shape().Slice(0, -3).NumElements(),
                     images.dim(-3) * images.dim(-2), images.dim(-1), *c.input(1).data<float>(),
                     out.data<float>());
}

void ThreeChannels(ShapeContext& c, int least_rank) {
  const Shape& images = c.WithRankAtLeast(0, least_rank);
  Check(DimsAgree(images[-1], 3), "images must have 3 channels, got {}", c.input(0));
  c.SetShape(0, images.Slice(0, -1).Concat({3}));
}

// Of channels that tie, the first counts as the largest and the last as the least.
Tensor HsvGradient(const Backward& b) {
  const Tensor& rgb = b.input(0);
  const auto pick = [](const Tensor& x, const Dims& channels) {
    return Call<"GatherV2">({x, Ints(channels), Int(-1)});
  };
  const auto first_largest = [&](const Tensor& x) {
    const Tensor channel = Call<"ExpandDims">({Call<"ArgMax">({x, Int(-1)}), Int(-1)});
    return Cast(Call<"Equal">({channel, Ints({0, 1, 2}, DType::kInt64)}), rgb.dtype());
  };
  const auto slope_along = [&](const Tensor& direction) {
    return Sum(direction * rgb, Int(-1), true);
  };
  const auto over = [](const Tensor& x, const Tensor& y) { return Call<"DivNoNan">({x, y}); };

  const Tensor of_value = first_largest(rgb);
  const Tensor of_range = of_value - pick(first_largest(-pick(rgb, {2, 1, 0})), {2, 1, 0});
  const Tensor of_offset = pick(of_value, {2, 0, 1}) - pick(of_value, {1, 2, 0});
  const Tensor value = Call<"Relu">({slope_along(of_value)});
  const Tensor range = slope_along(of_range);
  const Tensor of_hue = over(of_offset - over(slope_along(of_offset), range) * of_range, range * 6);
  const Tensor of_saturation = over(of_range - over(range, value) * of_value, value);
  const Tensor& grad = b.grad(0);
  return pick(grad, {0}) * of_hue + pick(grad, {1}) * of_saturation + pick(grad, {2}) * of_value;
}

}  // namespace

CAPSTAN_OP_FAMILY(Colors) {
  const auto add_conversion = [&](const std::string& name, decltype(cpu::RgbToHsv)* convert) {
    return ops.Add(name + "(images: T) -> (output: T) [T: floating = float32]")
        .Shape([](ShapeContext& c) { ThreeChannels(c, 1); })
        .Kernel(Widened([convert](KernelContext& c) {
          const Tensor& in = c.input(0);
          convert(in.dtype(), in.raw(), in.size() / 3, c.AllocateInPlace(0).raw());
        }));
  };
  add_conversion("RGBToHSV", cpu::RgbToHsv).Gradient(Saves::Input(0), HsvGradient);
  add_conversion("HSVToRGB", cpu::HsvToRgb).NotDifferentiable();

  const auto add_adjustment = [&](const char* name, const char* amount, bool needs_colors,
                                  KernelFn kernel) {
    ops.Add(fmt::format("{}(images: T, {}: float32) -> (output: T) [T: float16|float32 = float32]",
                        name, amount))
        .Shape([needs_colors](ShapeContext& c) {
          c.WithRank(1, 0);
          if (needs_colors) return ThreeChannels(c, 3);
          c.SetShape(0, c.WithRankAtLeast(0, 3));
        })
        .Kernel(Widened(std::move(kernel)))
        .LacksGradient();
  };
  add_adjustment("AdjustHue", "delta", true, AdjustHue);
  add_adjustment("AdjustSaturation", "scale", true, AdjustSaturation);
  add_adjustment("AdjustContrastv2", "contrast_factor", false, AdjustContrast);
}

}  // namespace capstan
