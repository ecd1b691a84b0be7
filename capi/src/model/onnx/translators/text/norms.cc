#include "nn/composites/norms.h"

#include "model/onnx/translator.h"
#include "model/onnx/translators/text/operands.h"
#include "nn/composites/gelu.h"

namespace capstan::onnx {
namespace {

// Normalises the first input from `axis` on, by the scale and perhaps the bias that follow it. It
// gives the result, the mean if it `centers`, and the inverse of the deviation.
Values NormalizeLastAxes(const NodeCall& n, bool centers, DType result_type) {
  const Value& given = n.value(0);
  Dims axes;
  for (int axis = NormalizeAxis(n.int_attr("axis", -1), given.rank()); axis < given.rank();) {
    axes.push_back(axis++ - given.rank());
  }
  const auto count = static_cast<int>(axes.size());
  CheckBroadcastsTo(n.value(1).shape(), given.shape(), "the scale");
  if (n.has(2)) CheckBroadcastsTo(n.value(2).shape(), given.shape(), "the bias");
  const bool keeps_order = KeepsLastAxes(given, count) && n.value(1).rank() <= count &&
                           (!n.has(2) || n.value(2).rank() <= count);
  const Value x = keeps_order ? given : Value(given.tensor());

  const Tensor wide = InFullPrecision(x.stored());
  const Tensor scale = Cast(n.input(1), wide.dtype());
  const Norm norm{wide, scale, InFullPrecision(n.optional(2)),
                  ScalarLike(n.float_attr("epsilon", 1e-5F), wide), centers};
  if (!n.wants(1) && !n.wants(2)) {
    return {x.WithStored(Cast(nn::Normalize(norm, count), result_type))};
  }

  const NormSteps steps = NormalizeInSteps(norm, axes);
  Values outputs = {x.WithStored(Cast(steps.y, result_type))};
  const DType stash_type = DTypeOf(n.type_attr("stash_type", ElementType::kFloat32));
  if (centers) outputs.push_back(x.WithStored(Cast(steps.mean, stash_type)));
  outputs.push_back(x.WithStored(Cast(Call<"Rsqrt">({steps.variance + norm.epsilon}), stash_type)));
  return outputs;
}

Values NormalizeByRootMeanSquare(const NodeCall& n) {
  return NormalizeLastAxes(n, false, n.value(1).dtype());
}

}  // namespace

CAPSTAN_ONNX_FAMILY(LayerNorms) {
  ops.Add("LayerNormalization(X, Scale, B) axis epsilon stash_type",
          [](const NodeCall& n) { return NormalizeLastAxes(n, true, n.value(0).dtype()); });
  ops.Add("RMSNormalization(X, scale) axis epsilon stash_type", NormalizeByRootMeanSquare);
  // ONNX Runtime's name for it, from before ONNX had one.
  ops.Add("SimplifiedLayerNormalization(X, scale) axis epsilon stash_type",
          NormalizeByRootMeanSquare);

  ops.Add("Gelu(X) approximate", [](const NodeCall& n) {
    const Value& x = n.value(0);
    const bool is_exact = n.choice_attr("approximate", {"none", "tanh"}) == "none";
    const Tensor wide = InFullPrecision(x.stored());
    return x.WithStored(Cast(is_exact ? nn::Gelu(wide) : nn::TanhGelu(wide), x.dtype()));
  });
}

}  // namespace capstan::onnx
