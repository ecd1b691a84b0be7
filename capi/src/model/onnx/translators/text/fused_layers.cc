#include <algorithm>
#include "model/onnx/translator.h"
#include "model/onnx/translators/text/operands.h"
#include "model/onnx/translators/text/products.h"
#include "nn/composites/gelu.h"
#include "nn/composites/norms.h"

// The ops around attention that ONNX Runtime's optimiser writes into a model.

namespace capstan::onnx {
namespace {

constexpr float kFusedEpsilon = 1e-12F;

// In full precision. It is absent if it was left out and is not `required`.
Tensor FeatureVector(const NodeCall& n, size_t input, std::string_view name, const Tensor& x,
                     bool required) {
  Check(Value(x).rank() > 0, "the input cannot be a scalar");
  return InFullPrecision(ShapedInput(n, input, name, {x.dim(-1)}, required));
}

template <Tensor (*kActivate)(const Tensor&)>
Tensor ActivateWithBias(const NodeCall& n) {
  Tensor x = InFullPrecision(n.input(0));
  if (n.has(1)) x = x + FeatureVector(n, 1, "the bias", x, true);
  return Cast(kActivate(x), n.value(0).dtype());
}

Tensors NormalizeWithSkip(const NodeCall& n, bool centers) {
  CheckBroadcastsTo(n.value(1).shape(), n.value(0).shape(), "skip");
  Tensor sum = InFullPrecision(n.input(0)) + InFullPrecision(n.input(1));
  if (const Tensor bias = FeatureVector(n, centers ? 4 : 3, "the bias", sum, false)) {
    sum = sum + bias;
  }
  const Norm norm{sum, FeatureVector(n, 2, "gamma", sum, true),
                  centers ? FeatureVector(n, 3, "beta", sum, false) : Tensor(),
                  ScalarLike(n.float_attr("epsilon", kFusedEpsilon), sum), centers};
  Check(centers || !n.wants(1), "it has no mean");
  const NormSteps steps = n.wants(1) || n.wants(2) ? NormalizeInSteps(norm, {-1})
                                                   : NormSteps{nn::Normalize(norm), {}, {}};
  const DType dtype = n.value(0).dtype();
  return {Cast(steps.y, dtype), steps.mean,
          n.wants(2) ? Call<"Rsqrt">({steps.variance + norm.epsilon}) : Tensor(),
          n.wants(3) ? Cast(sum, dtype) : Tensor()};
}

Tensors EmbedAndNormalize(const NodeCall& n) {
  const Tensor ids = ShapedInput(n, 0, "input_ids", Shape::OfRank(2));
  const auto embed = [&](size_t table, const char* name, const Tensor& indices) {
    const Tensor rows = ShapedInput(n, table, name, Shape::OfRank(2));
    return InFullPrecision(Call<"GatherV2">({rows, indices, Int(0)}));
  };
  if (n.has(8)) CheckBroadcastsTo(n.value(8).shape(), ids.shape(), "position_ids");
  Tensor sum =
      embed(2, "word_embedding", ids) +
      embed(3, "position_embedding", n.has(8) ? n.input(8) : PositionsBelow(DimOf(ids, 1)));
  if (n.has(1) || n.has(4)) {
    sum = sum + embed(4, "segment_embedding", ShapedInput(n, 1, "segment_ids", ids.shape()));
  }
  const Tensor y = nn::Normalize({sum, FeatureVector(n, 5, "gamma", sum, true),
                                  FeatureVector(n, 6, "beta", sum, true),
                                  ScalarLike(n.float_attr("epsilon", kFusedEpsilon), sum)});
  Tensor lengths;
  if (n.wants(1)) {
    const Tensor mask = n.has(7) ? ShapedInput(n, 7, "the mask", ids.shape()) : ZerosFor(ids);
    lengths = Sum(Cast(Call<"Equal">({mask, ScalarLike(1, mask)}), DType::kInt32), Int(1));
  }
  const DType dtype = n.value(2).dtype();
  return {Cast(y, dtype), lengths, n.wants(2) ? Cast(sum, dtype) : Tensor()};
}

Tensor MultiplyTransposed(const NodeCall& n) {
  const auto factor = [&](size_t i, const char* moves_batch, const char* transposes) {
    const Value& x = n.value(i);
    if (x.rank() < 2) return x;
    Dims axes = AxesUpTo(x.rank());
    if (n.flag(moves_batch)) std::rotate(axes.begin(), axes.begin() + 1, axes.end() - 1);
    if (n.flag(transposes)) std::swap(axes[axes.size() - 2], axes.back());
    return x.Transposed(axes);
  };
  const Tensor product =
      MatrixProduct(factor(0, "transBatchA", "transA"), factor(1, "transBatchB", "transB"));
  const float alpha = n.float_attr("alpha", 1.0F);
  return alpha == 1 ? product : product * alpha;
}

}  // namespace

CAPSTAN_ONNX_FAMILY(FusedLayers) {
  ops.Add("com.microsoft.Gelu(X)", ActivateWithBias<nn::Gelu>);
  ops.Add("com.microsoft.BiasGelu(A, B)", ActivateWithBias<nn::Gelu>);
  ops.Add("com.microsoft.FastGelu(X, bias)", ActivateWithBias<nn::TanhGelu>);
  ops.Add("com.microsoft.QuickGelu(X) alpha", [](const NodeCall& n) {
    const Value& x = n.value(0);
    const Tensor wide = InFullPrecision(x.stored());
    const Tensor gate = Call<"Sigmoid">({wide * n.float_attr("alpha", 1.702F)});
    return x.WithStored(Cast(wide * gate, x.dtype()));
  });
  ops.Add("com.microsoft.SkipLayerNormalization(input, skip, gamma, beta, bias) epsilon",
          [](const NodeCall& n) { return NormalizeWithSkip(n, true); });
  ops.Add("com.microsoft.SkipSimplifiedLayerNormalization(input, skip, gamma, bias) epsilon",
          [](const NodeCall& n) { return NormalizeWithSkip(n, false); });
  ops.Add(
      "com.microsoft.EmbedLayerNormalization(input_ids, segment_ids, word_embedding, "
      "position_embedding, segment_embedding, gamma, beta, mask, position_ids) epsilon "
      "mask_index_type",
      EmbedAndNormalize);
  ops.Add("com.microsoft.FusedMatMul(A, B) alpha transA transB transBatchA transBatchB",
          MultiplyTransposed);
}

}  // namespace capstan::onnx
