#include "model/onnx/translator.h"
#include "model/onnx/translators/vision/support.h"

namespace capstan::onnx::vision {
namespace {

constexpr float kDefaultEpsilon = 1e-5F;

// FusedBatchNormV3's outputs, for a tensor of any rank whose channels are its second or last axis.
Tensors FusedNorm(Tensors inputs, bool channels_last, float epsilon, bool is_training) {
  const Tensor x = inputs[0];
  if (x.rank() != 4) {
    const Extents all = ExtentsOf(x);
    inputs[0] =
        Reshaped(x, channels_last || x.rank() == 2
                        ? Extents{Multiplied({all.begin(), all.end() - 1}), 1, 1, all.back()}
                        : Extents{all[0], all[1], Multiplied(ExtentsOf(x, 2)), 1});
  }
  Tensors outputs =
      CallAll<"FusedBatchNormV3">(inputs, {{"epsilon", epsilon},
                                           {"is_training", is_training},
                                           {"data_format", channels_last ? "NHWC" : "NCHW"}});
  if (x.rank() != 4) outputs[0] = ReshapeLike(outputs[0], x);
  return outputs;
}

Values BatchNormalization(const NodeCall& n) {
  const Value& given = n.value(0);
  Check(given.rank() >= 1, "X must have a batch, got a scalar");
  // Without `spatial`, each element of an example has statistics of its own.
  const bool is_flattened = given.rank() == 1 || !n.flag("spatial", true);
  Value x = given;
  if (is_flattened) {
    x = Reshaped(given.tensor(), {Extent::Of(given, 0), Multiplied(ExtentsOf(given, 1))});
  } else if (x.StoredAxis(1) != 1 && x.StoredAxis(1) != x.rank() - 1) {
    x = FromChannelsLast(ChannelsLast(x));
  }
  const DType working = WorkingType(x.dtype());
  Tensors inputs = {x.stored()};
  for (const char* name : {"scale", "B", "input_mean", "input_var"}) {
    Tensor vector = n.input(inputs.size());
    RequireFloating(name, vector);
    if (is_flattened) vector = Reshape(vector, Dims{-1});
    RequireShape(name, vector, {x.dim(1)});
    inputs.push_back(Cast(vector, working));
  }
  const bool is_training = n.opset() >= 14 ? n.flag("training_mode") : n.num_outputs() > 1;
  const float epsilon = n.float_attr("epsilon", kDefaultEpsilon);
  const Tensors fused = FusedNorm(inputs, x.StoredAxis(1) == x.rank() - 1, epsilon, is_training);
  Values outputs = {is_flattened ? Reshaped(fused[0], ExtentsOf(given)) : x.WithStored(fused[0])};
  if (!is_training) return outputs;

  const double momentum = n.float_attr("momentum", 0.9F);
  const auto like_input = [&](const Tensor& statistic, size_t input) {
    return ReshapeLike(Cast(statistic, n.value(input).dtype()), n.input(input));
  };
  for (const size_t i : {3, 4}) {
    outputs.emplace_back(like_input(inputs[i] * momentum + fused[i] * (1 - momentum), i));
  }
  if (n.opset() >= 14) return outputs;
  // ONNX Runtime's saved_var is the inverse of the deviation.
  outputs.emplace_back(like_input(fused[3], 3));
  outputs.emplace_back(like_input(Call<"Rsqrt">({fused[4] + epsilon}), 4));
  return outputs;
}

struct Deviations {
  Deviations(const Tensor& x, const Tensor& axes)
      : centered(x - Call<"Mean">({x, axes}, {{"keep_dims", true}})),
        variance(Call<"Mean">({Call<"Square">({centered}), axes}, {{"keep_dims", true}})) {}

  Tensor centered;
  Tensor variance;
};

// Normalises over `axes`, then scales and shifts by inputs 1 and 2 in the shape `spread`.
Tensor Standardized(const NodeCall& n, const Tensor& x, const Tensor& axes, const Extents& spread) {
  const Deviations deviations(x, axes);
  const auto parameter = [&](size_t i) { return Reshaped(Cast(n.input(i), x.dtype()), spread); };
  const double epsilon = n.float_attr("epsilon", kDefaultEpsilon);
  const Tensor gain = Call<"Rsqrt">({deviations.variance + epsilon}) * parameter(1);
  return deviations.centered * gain + parameter(2);
}

Value InstanceNormalization(const NodeCall& n) {
  const Value& x = n.value(0);
  Extents spread(SpatialRank(x) + 2, 1);
  spread[x.StoredAxis(1)] = Extent::Of(x, 1);
  RequireShape("scale", n.value(1), {x.dim(1)});
  RequireShape("B", n.value(2), {x.dim(1)});
  const Tensor y = Standardized(n, InWorkingType(x.stored()), StoredAxesFrom(x, 2), spread);
  return x.WithStored(Cast(y, x.dtype()));
}

Value GroupNormalization(const NodeCall& n) {
  const Value& x = n.value(0);
  const int64_t groups = n.int_attr("num_groups");
  Check(x.rank() >= 2 && groups >= 1 && (x.dim(1) < 0 || x.dim(1) % groups == 0),
        "num_groups must divide the channels: num_groups is {}, X is {}", groups, x.shape());
  const bool is_per_group = n.opset() < 21;
  RequireShape("scale", n.value(1), {is_per_group ? groups : x.dim(1)});
  RequireShape("bias", n.value(2), {is_per_group ? groups : x.dim(1)});
  const Extent batch = Extent::Of(x, 0);
  const Extent members = Extent::Of(x, 1) / groups;
  const Extent pixels = Multiplied(ExtentsOf(x, 2));
  const Extent scales = is_per_group ? 1 : members;
  const bool keeps_order = x.order().empty();
  const Tensor stored = keeps_order ? x.tensor() : ChannelsLast(x);
  Tensor wide = InWorkingType(stored);
  if (FindDType(n.type_attr("stash_type", x.element_type())) == DType::kFloat64) {
    wide = Cast(wide, DType::kFloat64);
  }
  const Tensor grouped = keeps_order
                             ? Standardized(n, Reshaped(wide, {batch, groups, members, pixels}),
                                            Ints({2, 3}), {groups, scales, 1})
                             : Standardized(n, Reshaped(wide, {batch, pixels, groups, members}),
                                            Ints({1, 3}), {groups, scales});
  const Tensor y = ReshapeLike(Cast(grouped, x.dtype()), stored);
  return keeps_order ? y : FromChannelsLast(y);
}

Value LocalResponseNormalization(const NodeCall& n) {
  const Value& x = n.value(0);
  const int64_t size = n.int_attr("size");
  Check(size >= 1 && size <= INT32_MAX, "size must be a positive 32-bit integer, got {}", size);
  const float alpha = n.float_attr("alpha", 1e-4F);
  const float beta = n.float_attr("beta", 0.75F);
  const float bias = n.float_attr("bias", 1);
  const Tensor image = ChannelsLast(x);
  if (x.rank() == 4 && size % 2 == 1) {
    return FromChannelsLast(Call<"LRN">({image}, {{"depth_radius", size / 2},
                                                  {"alpha", alpha / static_cast<float>(size)},
                                                  {"beta", beta},
                                                  {"bias", bias}}));
  }
  const Tensor wide = InWorkingType(image);
  const Extents lengths = ExtentsOf(image);
  const Tensor rows =
      Reshaped(Call<"Square">({wide}),
               {1, Multiplied({lengths.begin(), lengths.end() - 1}), lengths.back(), 1});
  const Tensor pads = Reshaped(Ints({0, 0, 0, 0, (size - 1) / 2, size / 2, 0, 0}), {4, 2});
  const Tensor means = Call<"AvgPool">(
      {Call<"Pad">({rows, pads})},
      {{"ksize", Dims{1, 1, size, 1}}, {"strides", Dims(4, 1)}, {"padding", "VALID"}});
  const Tensor base = ReshapeLike(means, wide) * alpha + bias;
  return FromChannelsLast(Cast(wide * Call<"Pow">({base, ScalarLike(-beta, base)}), x.dtype()));
}

Value MeanVarianceNormalization(const NodeCall& n) {
  const Value& x = n.value(0);
  Dims axes = n.has_attr("axes") ? n.ints_attr("axes") : Dims{0, 2, 3};
  for (int64_t& axis : axes) axis = x.StoredAxis(axis);
  const Deviations deviations(InWorkingType(x.stored()),
                              axes.empty() ? StoredAxesFrom(x, 0) : Ints(axes));
  return x.WithStored(Cast(deviations.centered / (Root(deviations.variance, 2) + 1e-9), x.dtype()));
}

Value LpNormalization(const NodeCall& n) {
  const Value& x = n.value(0);
  const int64_t p = n.int_attr("p", 2);
  Check(p == 1 || p == 2, "p must be 1 or 2, got {}", p);
  const Tensor wide = InWorkingType(x.stored());
  const Tensor axis = Int(x.StoredAxis(n.int_attr("axis", -1)));
  const Tensor norm = Root(Sum(AbsolutePower(wide, p), axis, true), p);
  return x.WithStored(Cast(Call<"DivNoNan">({wide, norm}), x.dtype()));
}

}  // namespace

CAPSTAN_ONNX_FAMILY(ChannelNormalization) {
  ops.Add(
      "BatchNormalization(X, scale, B, input_mean, input_var) epsilon momentum spatial "
      "training_mode",
      BatchNormalization);
  ops.Add("InstanceNormalization(input, scale, B) epsilon", InstanceNormalization);
  ops.Add("GroupNormalization(X, scale, bias) epsilon num_groups stash_type", GroupNormalization);
  ops.Add("LRN(X) alpha beta bias size", LocalResponseNormalization);
  ops.Add("MeanVarianceNormalization(X) axes", MeanVarianceNormalization);
  ops.Add("LpNormalization(input) axis p", LpNormalization);
}

}  // namespace capstan::onnx::vision
