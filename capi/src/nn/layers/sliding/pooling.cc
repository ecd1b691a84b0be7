#include <limits>

#include "nn/layers/padding.h"
#include "nn/layers/parts.h"
#include "nn/layers/sliding/window.h"

namespace capstan::nn {
namespace {

constexpr double kBelowAll = -std::numeric_limits<double>::infinity();

template <OpName kPlanar, OpName kVolumetric>
Tensor Pooled(const SlidingWindow& window, const Tensor& x) {
  Attrs attrs = window.attrs();
  attrs.push_back({"ksize", window.OverAllAxes(window.size)});
  if (window.rank == 3) return Call<kVolumetric>({x}, attrs);
  return window.FromImage(Call<kPlanar>({window.AsImage(x)}, attrs));
}

Tensor LargestInWindows(const SlidingWindow& window, const Tensor& x, const Tensor& mask) {
  return Pooled<"MaxPool", "MaxPool3D">(window, WithPaddingAt(x, mask, kBelowAll));
}

Tensor MeanOfWindows(const SlidingWindow& window, const Tensor& x, const Tensor& mask) {
  const auto mean = Pooled<"AvgPool", "AvgPool3D">;
  if (!mask) return mean(window, x);
  const Tensor real_share = mean(window, Cast(MaskOfRank(mask, 3), x.dtype()));
  return Call<"DivNoNan">({mean(window, WithPaddingAt(x, mask, 0)), real_share});
}

void AddPool(Catalog<LayerEntry>& layers, const Space& space, const std::string& name,
             const std::string& what, decltype(&MeanOfWindows) pool) {
  layers
      .Add(space.Spell(name +
                       "{0}D(size: {1} > 0, strides: {1} > 0 = size, padding: Padding = valid)"),
           space.Spell(what + " each window of {3}."))
      .Require(RequireNotCausal)
      .With(space.masks())
      .Forward([&space, pool](const LayerCall& c) {
        const Tensor x = c.input();
        Check(x.rank() < 0 || x.rank() == space.rank + 2, "the input must have rank {}, got {}",
              space.rank + 2, x);
        const SlidingWindow window(space, c.args);
        const Tensor y = pool(window, x, TimeMaskOf(x));
        const Tensor mask = window.OutputMask(TimeMaskOf(x));
        return WithMask(WithPaddingAt(y, mask, 0), mask);
      });
}

Tensor LargestOfAll(const LayerCall& c) {
  const Tensor x = c.input();
  FeaturesOf(x, 3);
  const Tensor axes = Ints(AxesBeforeLast(x, 1));
  const Tensor mask = MaskOf(x);
  Tensor largest = Call<"Max">({WithPaddingAt(x, mask, kBelowAll), axes});
  if (!mask) return largest;
  return WithPaddingAt(largest, Call<"Any">({MaskOfRank(mask, x.rank()), axes}), 0);
}

}  // namespace

CAPSTAN_LAYER_FAMILY(Pooling) {
  for (const Space& space : kSpaces) {
    AddPool(layers, space, "MaxPool", "The largest value in", LargestInWindows);
    AddPool(layers, space, "AveragePool", "The mean of", MeanOfWindows);
  }

  const std::string over_all =
      " over every axis between the first and the last. Masked steps do not count, and a sequence "
      "with no other gives 0.";
  layers.Add("GlobalAveragePool()", "The mean" + over_all)
      .With(Masks::kHeeded)
      .Forward([](const LayerCall& c) {
        const Tensor x = c.input();
        FeaturesOf(x, 3);
        return MeanOfRealSteps(x, MaskOf(x), AxesBeforeLast(x, 1), false);
      });
  layers.Add("GlobalMaxPool()", "The largest value" + over_all)
      .With(Masks::kHeeded)
      .Forward(LargestOfAll);
}

}  // namespace capstan::nn
