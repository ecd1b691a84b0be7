#include "nn/activations.h"
#include "nn/catalog/choice.h"
#include "nn/layers/built_in.h"
#include "nn/layers/parts.h"

namespace capstan::nn {
namespace {

Dims OverImage(const Dims& size) { return {1, size[0], size[1], 1}; }

Attrs WindowAttrs(const Arguments& args) {
  return {{"strides", OverImage(args.Ints("strides"))},
          {"padding", args.Option("padding") == "same" ? "SAME" : "VALID"}};
}

Tensor Convolve(const LayerCall& c) {
  const Tensor kernel = c["kernel"];
  // The op would take a multiple of the channels as a grouped convolution.
  Check(FeaturesOf(c.input(), 4, 4) == kernel.dim(2), "built for {} channels, got {}",
        kernel.dim(2), c.input());
  Tensor y = Call<"Conv2D">({c.input(), kernel}, WindowAttrs(c.args));
  if (c.args.Bool("use_bias")) y = Call<"BiasAdd">({y, c["bias"]});
  return Activate(c.args.Option("activation"), y);
}

template <OpName kName>
Tensor Pool(const LayerCall& c) {
  Attrs attrs = WindowAttrs(c.args);
  attrs.push_back({"ksize", OverImage(c.args.Ints("size"))});
  return Call<kName>({c.input()}, attrs);
}

}  // namespace

CAPSTAN_CHOICE_FAMILY(Padding) {
  choices.Add("Padding", "What a sliding window does at the edges of an image.").options = {
      {"valid", "It stays inside, so the output is smaller."},
      {"same", "It overhangs, so that at a stride of 1 the output is as large as the input."}};
}

CAPSTAN_LAYER_FAMILY(Image) {
  layers
      .Add(
          "Conv2D(filters: int > 0, size: size > 0, activation: Activation = none,"
          " strides: size > 0 = 1, padding: Padding = valid, use_bias: bool = true,"
          " initializer: Initializer = glorot_uniform)",
          "A convolution of images [batch, height, width, channels], with a `kernel` [height, "
          "width, channels, filters] and a `bias` [filters].")
      .Build([](LayerBuilder& b) {
        const Dims& size = b.args.Ints("size");
        AddKernelAndBias(b, {size[0], size[1], FeaturesOf(b.input(), 4, 4), b.args.Int("filters")});
      })
      .Forward(Convolve);

  layers
      .Add("MaxPool2D(size: size > 0, strides: size > 0 = size, padding: Padding = valid)",
           "The largest value in each window of images [batch, height, width, channels].")
      .Forward(Pool<"MaxPool">);

  layers
      .Add("AveragePool2D(size: size > 0, strides: size > 0 = size, padding: Padding = valid)",
           "The mean of each window of images [batch, height, width, channels].")
      .Forward(Pool<"AvgPool">);

  layers.Add("GlobalAveragePool()", "The mean over every axis between the first and the last.")
      .Forward([](const LayerCall& c) {
        FeaturesOf(c.input(), 3);
        Dims axes;
        for (int axis = 1; axis + 1 < c.input().rank(); ++axis) axes.push_back(axis);
        return Call<"Mean">({c.input(), Ints(axes)});
      });
}

}  // namespace capstan::nn
