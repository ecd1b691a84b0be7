#include "nn/layers/normalization.h"

#include <limits>

#include "cpu/elementwise/convert.h"
#include "graph/undo.h"
#include "nn/composites/norms.h"
#include "nn/layers/padding.h"
#include "nn/layers/parts.h"
#include "nn/weights.h"

// Statistics of 16-bit floats are too coarse, so those inputs are normalized in float32.

namespace capstan::nn {
namespace {

void AddGammaAndBeta(LayerBuilder& b) { FeatureNorm().AddWeights(b); }

Tensor Widen(const Tensor& x, const Tensor& gamma) {
  Check(FeaturesOf(x) == gamma.dim(0) && cpu::WideTypeOf(x.dtype()) == gamma.dtype(),
        "built for {} inputs whose last dimension is {}, got {}", gamma.dtype(), gamma.dim(0), x);
  return Cast(x, gamma.dtype());
}

NormSteps ByBatch(const Tensor& x, const Tensor& gamma, const Tensor& beta, double epsilon) {
  if (x.dtype() == DType::kFloat64) {
    // TensorFlow, which may load this in a saved function, has no fused kernel for float64.
    return NormalizeInSteps({x, gamma, beta, ScalarLike(epsilon, x)}, AxesBeforeLast(x, 0), false);
  }
  const Tensor none = Literal(Tensor::Allocate(x.dtype(), {0}));
  const int64_t channels = x.dim(-1);
  const Tensors fused = CallAll<"FusedBatchNormV3">(
      {x.rank() == 4 ? x : Reshape(x, {-1, 1, 1, channels}), gamma, beta, none, none},
      {{"epsilon", static_cast<float>(epsilon)}});
  const Tensor y = x.rank() == 4 ? fused[0] : ReshapeAfter(fused[0], x, x.rank() - 1, {channels});
  // The op's variance has Bessel's correction, and Keras's has not.
  const Unrecorded unrecorded;
  const Tensor count = Cast(CountOf(x, DType::kInt64), x.dtype());
  return {y, fused[1], fused[2] * (1 - static_cast<double>(channels) / count)};
}

NormSteps ByRealSteps(const Norm& norm, const Tensor& mask) {
  const Dims axes = AxesBeforeLast(norm.x, 0);
  const Tensor mean = MeanOfRealSteps(norm.x, mask, axes, false);
  const Tensor centered = norm.x - mean;
  const Tensor variance = MeanOfRealSteps(Call<"Square">({centered}), mask, axes, false);
  const Tensor y = centered * (Call<"Rsqrt">({variance + norm.epsilon}) * norm.scale) + norm.offset;
  // A batch that is all padding is as an empty one.
  const Tensor has_steps = Call<"Any">({Reshape(mask, {-1}), Int(0)});
  const Tensor none = ScalarLike(std::numeric_limits<double>::quiet_NaN(), mean);
  return {y, Select(has_steps, mean, none), variance};
}

// A NaN would stay in the averages for good. It comes of bad input, or of an empty batch.
void MoveAverages(const LayerCall& c, const NormSteps& batch) {
  const Unrecorded unrecorded;
  const Tensor finite = Call<"All">({Call<"IsFinite">({batch.mean + batch.variance}), Int(0)});
  for (const auto& [name, value] :
       {std::pair{"moving_mean", batch.mean}, std::pair{"moving_variance", batch.variance}}) {
    const Tensor change = (c[name] - value) * (1 - c.args.Float("momentum"));
    UndoLog::NoteStatistic(c.variable(name));
    Call<"AssignSubVariableOp">({c.variable(name), Select(finite, change, ScalarLike(0, change))});
  }
}

Tensor NormalizeBatch(const LayerCall& c) {
  FeaturesOf(c.input(), 2);
  const double epsilon = c.args.Float("epsilon");
  const Tensor gamma = c["gamma"];
  const Tensor beta = c["beta"];
  const Tensor x = Widen(c.input(), gamma);
  if (!c.training() || c.frozen() || x.size() == 0) {
    const Tensor scale = gamma * Call<"Rsqrt">({c["moving_variance"] + epsilon});
    return Cast((x - c["moving_mean"]) * scale + beta, c.input().dtype());
  }
  const Tensor mask = MaskOf(c.input());
  const NormSteps batch = mask ? ByRealSteps({x, gamma, beta, ScalarLike(epsilon, x)}, mask)
                               : ByBatch(x, gamma, beta, epsilon);
  MoveAverages(c, batch);
  return Cast(batch.y, c.input().dtype());
}

// The large tensors keep their channels in one axis, along which the loops are vectorised.
Tensor NormalizeGroups(const LayerCall& c) {
  const Tensor gamma = c["gamma"];
  const int64_t channels = FeaturesOf(c.input(), 2);
  const int64_t groups = c.args.Int("groups");
  const Tensor x = Widen(c.input(), gamma);
  const Tensor mask = MaskOf(c.input());
  const int last = x.rank() - 1;
  Dims copies(x.rank(), 1);
  copies.push_back(channels / groups);
  const auto mean_of_group = [&](const Tensor& values) {
    const Tensor means = MeanOfRealSteps(values, mask, AxesBeforeLast(x, 1), true);
    const Tensor grouped = ReshapeAfter(means, means, last, {groups, channels / groups});
    const Tensor shared = Call<"Mean">({grouped, Ints({last + 1})}, {{"keep_dims", true}});
    return ReshapeAfter(Call<"Tile">({shared, Ints(copies)}), means, last, {channels});
  };
  const Tensor centered = x - mean_of_group(x);
  const Tensor variance = mean_of_group(Call<"Square">({centered}));
  const Tensor scale = Call<"Rsqrt">({variance + c.args.Float("epsilon")}) * gamma;
  return Cast(centered * scale + c["beta"], c.input().dtype());
}

}  // namespace

void FeatureNorm::AddWeights(LayerBuilder& b) const {
  const Dims dims = {FeaturesOf(b.input())};
  const DType dtype = cpu::WideTypeOf(b.input().dtype());
  b.AddWeight(prefix + (centers ? "gamma" : "scale"), "ones", dtype, dims);
  if (centers && has_offset) b.AddWeight(prefix + "beta", "zeros", dtype, dims);
}

Tensor FeatureNorm::Apply(const LayerCall& c, const Tensor& input) const {
  const Tensor scale = c[prefix + (centers ? "gamma" : "scale")];
  const Tensor x = Widen(input, scale);
  const Tensor epsilon = ScalarLike(c.args.Float("epsilon"), x);
  return Cast(Normalize({x, scale, c.ValueIfAny(prefix + "beta"), epsilon, centers}),
              input.dtype());
}

CAPSTAN_LAYER_FAMILY(Normalization) {
  layers
      .Add("BatchNormalization(momentum: float >= 0 <= 1 = 0.99, epsilon: float > 0 = 0.001)",
           "Normalises each item of the last axis over the batch, then scales by `gamma` and adds "
           "`beta`. Training uses the batch's statistics, and moves `moving_mean` and "
           "`moving_variance` towards them, keeping the share `momentum`. Inference and a frozen "
           "layer use the moving ones, and leave them alone. Masked steps do not count.")
      .Build([](LayerBuilder& b) {
        AddGammaAndBeta(b);
        b.AddState("moving_mean", b["beta"]);
        b.AddState("moving_variance", b["gamma"]);
      })
      .With(Masks::kKept)
      .Forward(NormalizeBatch);

  layers
      .Add("LayerNormalization(epsilon: float > 0 = 0.001)",
           "Normalises over the last axis, then scales by `gamma` and adds `beta`.")
      .Build(AddGammaAndBeta)
      .With(Masks::kKept)
      .Forward([](const LayerCall& c) { return FeatureNorm().Apply(c, c.input()); });

  layers
      .Add("RmsNormalization(epsilon: float > 0 = 1e-6)",
           "Divides the last axis by its root mean square, then multiplies by `scale`.")
      .Build([](LayerBuilder& b) { FeatureNorm{.centers = false}.AddWeights(b); })
      .With(Masks::kKept)
      .Forward(
          [](const LayerCall& c) { return FeatureNorm{.centers = false}.Apply(c, c.input()); });

  layers
      .Add("GroupNormalization(groups: int > 0 = 32, epsilon: float > 0 = 0.001)",
           "Normalises each of an example's `groups` of neighbouring channels, over all of its "
           "positions but masked ones, then scales by `gamma` and adds `beta`.")
      .Build([](LayerBuilder& b) {
        Check(FeaturesOf(b.input(), 2) % b.args.Int("groups") == 0,
              "the channels of {} do not divide into {} groups", b.input(), b.args.Int("groups"));
        AddGammaAndBeta(b);
      })
      .With(Masks::kKept)
      .Forward(NormalizeGroups);
}

}  // namespace capstan::nn
