#include "nn/activations.h"
#include "nn/layers/built_in.h"
#include "nn/layers/parts.h"

namespace capstan::nn {
namespace {

Tensor Flatten(const LayerCall& c) {
  const Tensor x = c.input();
  Check(!x.shape().IsScalar(), "the input must have rank 1 or more, got {}", x);
  const int64_t width = x.shape().Slice(1).NumElements();
  if (width >= 0) return ReshapeAfter(x, x, 1, {width});
  return Call<"Reshape">({x, Call<"Pack">({DimOf(x, 0), Int(-1)})});
}

}  // namespace

CAPSTAN_LAYER_FAMILY(Basic) {
  layers
      .Add(
          "Dense(units: int > 0, activation: Activation = none, use_bias: bool = true,"
          " initializer: Initializer = glorot_uniform)",
          "A fully connected layer over the last axis, with a `kernel` [inputs, units] and a "
          "`bias` [units].")
      .Build([](LayerBuilder& b) {
        AddKernelAndBias(b, {FeaturesOf(b.input()), b.args.Int("units")});
      })
      .Forward([](const LayerCall& c) {
        const Tensor kernel = c["kernel"];
        const Tensor y = Project(c.input(), kernel, c.args.Bool("use_bias") ? c["bias"] : Tensor());
        return Activate(c.args.Option("activation"), y);
      });

  layers
      .Add("ActivationLayer(activation: Activation)",
           "An activation as a layer of its own, for use after a normalization.")
      .Forward([](const LayerCall& c) { return Activate(c.args.Option("activation"), c.input()); });

  layers.Add("Flatten()", "Joins every axis after the first.").Forward(Flatten);

  layers
      .Add("Dropout(rate: float >= 0 < 1)",
           "In training, zeroes the share `rate` of the elements at random, and scales the others "
           "up to make up for it.")
      .Forward([](const LayerCall& c) {
        return DropOut(c.input(), c.training() ? c.args.Float("rate") : 0);
      });

  layers
      .Add(
          "Embedding(vocabulary_size: int > 0, width: int > 0, data_type: type = float32,"
          " initializer: Initializer = random_uniform)",
          "Looks up integers of any shape in the table `embeddings` [vocabulary size, width], "
          "whose gradient is sparse.")
      .Build([](LayerBuilder& b) {
        const DType dtype = b.args.Type("data_type");
        Check(kFloating.Contains(dtype), "embeddings must be floating-point, not {}", dtype);
        b.AddWeight("embeddings", b.args.Option("initializer"), dtype,
                    {b.args.Int("vocabulary_size"), b.args.Int("width")});
      })
      .Forward([](const LayerCall& c) {
        return Call<"ResourceGather">({c.variable("embeddings"), AsIndices(c.input(), "the input")},
                                      {{"dtype", c.args.Type("data_type")}});
      });
}

}  // namespace capstan::nn
