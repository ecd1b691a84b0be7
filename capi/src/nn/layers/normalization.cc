#include "cpu/elementwise/convert.h"
#include "graph/undo.h"
#include "nn/composites/norms.h"
#include "nn/layers/built_in.h"
#include "nn/layers/parts.h"
#include "nn/weights.h"

// Statistics of 16-bit floats are too coarse, so those inputs are normalized in float32.

namespace capstan::nn {
namespace {

void AddGammaAndBeta(LayerBuilder& b) {
  const Dims dims = {FeaturesOf(b.input())};
  const DType dtype = cpu::WideTypeOf(b.input().dtype());
  b.AddWeight("gamma", "ones", dtype, dims);
  b.AddWeight("beta", "zeros", dtype, dims);
}

Tensor Widen(const Tensor& x, const Tensor& gamma) {
  Check(FeaturesOf(x) == gamma.dim(0) && cpu::WideTypeOf(x.dtype()) == gamma.dtype(),
        "built for {} inputs whose last dimension is {}, got {}", gamma.dtype(), gamma.dim(0), x);
  return Cast(x, gamma.dtype());
}

NormSteps ByBatch(const Tensor& x, const Tensor& gamma, const Tensor& beta, double epsilon) {
  if (x.dtype() == DType::kFloat64) {
    // TensorFlow, which may load this in a saved function, has no fused kernel for float64.
    Dims axes;
    for (int axis = 0; axis + 1 < x.rank(); ++axis) axes.push_back(axis);
    return NormalizeInSteps({x, gamma, beta, ScalarLike(epsilon, x)}, axes, false);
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
  const NormSteps batch = ByBatch(x, gamma, beta, epsilon);
  MoveAverages(c, batch);
  return Cast(batch.y, c.input().dtype());
}

}  // namespace

CAPSTAN_LAYER_FAMILY(Normalization) {
  layers
      .Add("BatchNormalization(momentum: float >= 0 <= 1 = 0.99, epsilon: float > 0 = 0.001)",
           "Normalises each item of the last axis over the batch, then scales by `gamma` and adds "
           "`beta`. Training uses the batch's statistics, and moves `moving_mean` and "
           "`moving_variance` towards them, keeping the share `momentum`. Inference and a frozen "
           "layer use the moving ones, and leave them alone.")
      .Build([](LayerBuilder& b) {
        AddGammaAndBeta(b);
        b.AddState("moving_mean", b["beta"]);
        b.AddState("moving_variance", b["gamma"]);
      })
      .Forward(NormalizeBatch);

  layers
      .Add("LayerNormalization(epsilon: float > 0 = 0.001)",
           "Normalises over the last axis, then scales by `gamma` and adds `beta`.")
      .Build(AddGammaAndBeta)
      .Forward([](const LayerCall& c) {
        const Tensor gamma = c["gamma"];
        const Tensor x = Widen(c.input(), gamma);
        const Tensor epsilon = ScalarLike(c.args.Float("epsilon"), x);
        return Cast(Normalize({x, gamma, c["beta"], epsilon}), c.input().dtype());
      });
}

}  // namespace capstan::nn
