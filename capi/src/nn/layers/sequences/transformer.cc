#include "nn/activations.h"
#include "nn/layers/normalization.h"
#include "nn/layers/padding.h"
#include "nn/layers/parts.h"
#include "nn/layers/sequences/attention.h"

namespace capstan::nn {
namespace {

ProjectedAttention AttentionOfBlock(const LayerCall& c) {
  const int64_t features = FeaturesOf(c.input(), 3, 3);
  const int64_t heads = c.args.Int("head_count");
  Check(features % heads == 0, "the features of {} do not divide into {} heads", c.input(), heads);
  return {"attention/", c.args.Int("key_head_count"), features / heads};
}

FeatureNorm NormOfBlock(const LayerCall& c, const char* prefix) {
  return {prefix, !c.args.Bool("rms_norm"), c.args.Bool("use_bias")};
}

void AddBlockWeights(LayerBuilder& b) {
  AttentionOfBlock(b).AddWeights(b, {b.input()});
  NormOfBlock(b, "attention_norm/").AddWeights(b);
  const Shape features = {b.input().dim(2)};
  const Shape hidden = {b.args.Int("hidden_units")};
  if (b.args.Bool("gated")) AddProjection(b, "gate", features, hidden);
  AddProjection(b, "hidden", features, hidden);
  AddProjection(b, "output", hidden, features);
  NormOfBlock(b, "feed_forward_norm/").AddWeights(b);
}

Tensor FeedForward(const LayerCall& c, const Tensor& x, double dropout) {
  const std::string& activation = c.args.Option("activation");
  const int64_t units = c.args.Int("hidden_units");
  // As a matrix, the activation can be fused with the product before it.
  const Tensor rows = Reshape(x, {-1, x.dim(2)});
  Tensor hidden = ProjectWith(c, "hidden", rows, units);
  hidden = c.args.Bool("gated") ? Activate(activation, ProjectWith(c, "gate", rows, units)) * hidden
                                : Activate(activation, hidden);
  return ReshapeAfter(ProjectWith(c, "output", DropOut(hidden, dropout), x.dim(2)), x, 2,
                      {x.dim(2)});
}

Tensors ApplyBlock(const LayerCall& c) {
  const ProjectedAttention attention = AttentionOfBlock(c);
  const double dropout = c.training() ? c.args.Float("dropout") : 0;
  const auto with_residual = [&](const char* norm_prefix, const Tensor& x, const auto& branch) {
    const FeatureNorm norm = NormOfBlock(c, norm_prefix);
    if (c.args.Bool("norm_first")) return x + DropOut(branch(norm.Apply(c, x)), dropout);
    return norm.Apply(c, x + DropOut(branch(x), dropout));
  };
  const Tensor mask = TimeMaskOf(c.input());
  Tensors outputs;
  const Tensor attended =
      with_residual("attention_norm/", WithPaddingAt(c.input(), mask, 0), [&](const Tensor& x) {
        outputs = attention.Apply(c, {.query = WithMask(x, mask),
                                      .mask = c.input(1),
                                      .decodes = c.input_count() > 2,
                                      .past_keys = c.input(2),
                                      .past_values = c.input(3)});
        return outputs[0];
      });
  const Tensor output = with_residual("feed_forward_norm/", attended,
                                      [&](const Tensor& x) { return FeedForward(c, x, dropout); });
  outputs[0] = WithMask(output, mask);
  return outputs;
}

}  // namespace

CAPSTAN_LAYER_FAMILY(Transformer) {
  layers
      .Add(
          "TransformerBlock(head_count: int > 0, hidden_units: int > 0,"
          " dropout: float >= 0 < 1 = 0, causal: bool = false, rotary_base: float >= 0 = 0,"
          " activation: Activation = gelu, norm_first: bool = true, rms_norm: bool = false,"
          " gated: bool = false, use_bias: bool = true, key_head_count: int > 0 = head_count,"
          " epsilon: float > 0 = 1e-5)",
          "Self-attention and then a feed-forward net of `hidden_units`, each with a residual "
          "connection and a norm, over sequences [batch, time, features]. The attention's "
          "arguments "
          "are as for `GroupedQueryAttention`. The norms come before each part if `norm_first`, "
          "and "
          "otherwise after each sum. If `gated`, the activation of a second projection multiplies "
          "the hidden units. Its variables are under `attention/`, `attention_norm/`, `gate/`, "
          "`hidden/`, `output/` and `feed_forward_norm/`.")
      .Require(RequireWholeHeadGroups)
      .Build(AddBlockWeights)
      .With(Masks::kHeeded)
      .ForwardAll(ApplyBlock)
      .Offer(
          {"attend",
           "Applies the layer. `mask` is true where a step may attend, and broadcasts to [batch, "
           "query time, key time].",
           {"input", "mask"},
           {"output"}})
      .Offer(DecodeMethod({"input", "", "keys", "values"}));
}

}  // namespace capstan::nn
