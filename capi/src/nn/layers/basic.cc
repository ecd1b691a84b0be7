#include "nn/activations.h"
#include "nn/layers/built_in.h"
#include "nn/layers/padding.h"
#include "nn/layers/parts.h"
#include "ops/fused/attention_steps.h"

namespace capstan::nn {
namespace {

Tensor Flatten(const LayerCall& c) {
  const Tensor x = WithPaddingAt(c.input(), MaskOf(c.input()), 0);
  Check(!x.shape().IsScalar(), "the input must have rank 1 or more, got {}", x);
  const int64_t width = x.shape().Slice(1).NumElements();
  if (width >= 0) return ReshapeAfter(x, x, 1, {width});
  return Call<"Reshape">({x, Call<"Pack">({DimOf(x, 0), Int(-1)})});
}

Tensor Embed(const LayerCall& c) {
  const Tensor indices = AsIndices(c.input(), "the input");
  Tensor rows = Call<"ResourceGather">({c.variable("embeddings"), indices},
                                       {{"dtype", c.args.Type("data_type")}});
  if (!c.args.Bool("mask_zero")) return rows;
  Check(indices.rank() >= 2, "with mask_zero, the input must have rank 2 or more, got {}", indices);
  return WithMask(rows, Call<"NotEqual">({indices, ScalarLike(0, indices)}));
}

Tensor MaskByValue(const LayerCall& c) {
  const Tensor x = c.input();
  FeaturesOf(x, 3);
  const Tensor differs = Call<"NotEqual">({x, ScalarLike(c.args.Float("mask_value"), x)});
  const Tensor mask = BothMasks(Call<"Any">({differs, Int(-1)}), MaskOf(x));
  return WithMask(WithPaddingAt(x, mask, 0), mask);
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
        const int64_t units = b.args.Int("units");
        AddKernelAndBias(b, {FeaturesOf(b.input()), units}, units);
      })
      .With(Masks::kKept)
      .Forward([](const LayerCall& c) {
        const Tensor kernel = c["kernel"];
        const Tensor y = Project(c.input(), kernel, c.ValueIfAny("bias"));
        return Activate(c.args.Option("activation"), y);
      });

  layers
      .Add("ActivationLayer(activation: Activation)",
           "An activation as a layer of its own, for use after a normalization.")
      .With(Masks::kKept)
      .Forward([](const LayerCall& c) { return Activate(c.args.Option("activation"), c.input()); });

  layers.Add("Flatten()", "Joins every axis after the first. Masked steps become zeros.")
      .With(Masks::kHeeded)
      .Forward(Flatten);

  layers
      .Add("Dropout(rate: float >= 0 < 1)",
           "In training, zeroes the share `rate` of the elements at random, and scales the others "
           "up to make up for it.")
      .With(Masks::kKept)
      .Forward([](const LayerCall& c) {
        return DropOut(c.input(), c.training() ? c.args.Float("rate") : 0);
      });

  layers
      .Add(
          "Embedding(vocabulary_size: int > 0, width: int > 0, data_type: type = float32,"
          " initializer: Initializer = random_uniform, mask_zero: bool = false)",
          "Looks up integers of any shape in the table `embeddings` [vocabulary size, width], "
          "whose gradient is sparse. With `mask_zero`, 0 is padding, and the output has a mask.")
      .Build([](LayerBuilder& b) {
        const DType dtype = b.args.Type("data_type");
        Check(kFloating.Contains(dtype), "embeddings must be floating-point, not {}", dtype);
        b.AddWeight("embeddings", b.args.Option("initializer"), dtype,
                    {b.args.Int("vocabulary_size"), b.args.Int("width")});
      })
      .Forward(Embed);

  layers
      .Add("Masking(mask_value: float = 0)",
           "Masks, and zeroes, the steps of sequences [batch, time, features] whose features all "
           "equal `mask_value`.")
      .With(Masks::kHeeded)
      .Forward(MaskByValue);
}

}  // namespace capstan::nn
