// The layers of old frozen graphs, and those that TensorFlow's graph tools write.

#include "ops/composite.h"
#include "runtime/table/image_layout.h"

namespace capstan {
namespace {

// Input 0 is a batch of images, and the next `vectors` have an element for each channel.
void CheckChannelVectors(const ShapeContext& c, int vectors) {
  const Shape channels{c.WithRank(0, 4)[3]};
  for (int i = 1; i <= vectors; ++i) ExpectShape(c, i, channels);
}

Tensor InverseDeviation(const Op& op, const Tensor& variance) {
  return Call<"Rsqrt">({variance + op.attr<float>("variance_epsilon")});
}

bool Scales(const Op& op) { return op.attr<bool>("scale_after_normalization"); }

Tensors NormalizeGlobally(const Op& op, TensorSpan x) {
  const Tensor inverse = InverseDeviation(op, x[2]);
  return {(x[0] - x[1]) * (Scales(op) ? inverse * x[4] : inverse) + x[3]};
}

Tensors GlobalNormalizationGradients(const Op& op, TensorSpan x) {
  const Tensor& grad = x[4];
  const Tensor inverse = InverseDeviation(op, x[2]);
  const Tensor slope = Scales(op) ? inverse * x[3] : inverse;
  const Tensor total = Sum(grad, Ints({0, 1, 2}));
  const Tensor moment = Sum(grad * (x[0] - x[1]), Ints({0, 1, 2}));
  return {grad * slope, -total * slope, moment * slope * inverse * inverse * -0.5, total,
          Scales(op) ? moment * inverse : ZerosFor(x[3])};
}

Tensors PadAndConvolve(const Op& op, const Tensor& images, TensorSpan paddings_and_filter) {
  const Tensor padded = Call<"MirrorPad">({images, paddings_and_filter[0]}, AttrsOf(op));
  return CallAll<"Conv2D">({padded, paddings_and_filter[1]}, AttrsOf(op));
}

Tensors ResizePadAndConvolve(const Op& op, TensorSpan x) {
  const Tensor resized = Call<"ResizeBilinear">(
      {x[0], x[1]}, {{"align_corners", op.attr<bool>("resize_align_corners")}});
  return PadAndConvolve(op, Cast(resized, x[0].dtype()), x.subspan(2));
}

}  // namespace

CAPSTAN_OP_FAMILY(OlderNetworks) {
  const std::string normalization =
      " [T: floating, variance_epsilon: float, scale_after_normalization: bool]";
  AddComposite(
      ops,
      "BatchNormWithGlobalNormalization(t: T, m: T, v: T, beta: T, gamma: T) -> (result: T)" +
          normalization,
      NormalizeGlobally, [](ShapeContext& c) { CheckChannelVectors(c, 4); })
      .Internal();
  AddComposite(ops,
               "BatchNormWithGlobalNormalizationGrad(t: T, m: T, v: T, gamma: T, backprop: T)"
               " -> (dx: T, dm: T, dv: T, db: T, dg: T)" +
                   normalization,
               GlobalNormalizationGradients,
               [](ShapeContext& c) {
                 CheckChannelVectors(c, 3);
                 c.SameShape(0, 4);
               })
      .Internal();

  AddComposite(ops, "BiasAddV1(value: T, bias: T) -> (output: T) [T: numeric]",
               [](const Op&, TensorSpan x) { return CallAll<"BiasAdd">({x[0], x[1]}); })
      .Internal();
  AddComposite(ops,
               "InTopK(predictions: float32, targets: T) -> (precision: bool)"
               " [k: int, T: index = int32]",
               [](const Op& op, TensorSpan x) {
                 const Tensor k = Int(op.attr<int64_t>("k"), DType::kInt64);
                 return CallAll<"InTopKV2">({x[0], Cast(x[1], DType::kInt64), k});
               })
      .NotDifferentiable()
      .Internal();

  AddComposite(
      ops, "XlaEinsum(a: T, b: T) -> (product: T) [equation: string, T: inexact]",
      [](const Op& op, TensorSpan x) { return CallAll(OpDefOf<"Einsum">(), x, AttrsOf(op)); })
      .Internal();

  const std::string fused = "mode: REFLECT|SYMMETRIC, strides: list(int), padding: SAME|VALID]";
  AddComposite(
      ops,
      "FusedPadConv2D(input: T, paddings: int32, filter: T) -> (output: T) [T: floating, " + fused,
      [](const Op& op, TensorSpan x) { return PadAndConvolve(op, x[0], x.subspan(1)); })
      .Internal();
  AddComposite(ops,
               "FusedResizeAndPadConv2D(input: T, size: int32, paddings: int32, filter: T)"
               " -> (output: T) [T: floating, resize_align_corners: bool = false, " +
                   fused,
               ResizePadAndConvolve)
      .Internal();
}

}  // namespace capstan
