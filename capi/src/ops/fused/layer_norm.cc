#include "ops/fused/fused_op.h"
#include "ops/fused/norm_steps.h"

namespace capstan {
namespace {

constexpr int kNormEpsilon = 1;
constexpr int kNormScale = 2;
constexpr int kNormOffset = 3;

Tensors LayerNormBody(const Op& op, TensorSpan inputs) {
  const auto optional = [&](size_t i) { return i < inputs.size() ? inputs[i] : Tensor(); };
  Dims axes;
  for (int64_t axis = -op.attr<int64_t>("num_axes"); axis < 0; ++axis) axes.push_back(axis);
  return {NormalizeInSteps({inputs[0], optional(kNormScale), optional(kNormOffset),
                            inputs[kNormEpsilon], op.attr<bool>("centers")},
                           axes)
              .y};
}

void LayerNormShape(ShapeContext& c) {
  Check(c.num_inputs() <= kNormOffset + 1, "it takes at most a scale and an offset");
  Shape shape = c.WithRankAtLeast(0, static_cast<int>(c.attr<int64_t>("num_axes")));
  c.WithRank(kNormEpsilon, 0);
  for (int i = kNormScale; i < c.num_inputs(); ++i) {
    const std::optional<Shape> joint = Broadcast(shape, c.shape(i));
    Check(joint.has_value(), "{} does not broadcast with {}", c.input(i), c.input(0));
    shape = *joint;
  }
  c.SetShape(0, shape);
}

}  // namespace

// Normalises over the last `num_axes`. `affine` has nothing, a scale, or a scale and an offset.
CAPSTAN_OP_FAMILY(FusedLayerNorm) {
  AddFused(ops,
           "_LayerNorm(x: T, epsilon: T, affine: N*T) -> (y: T) "
           "[T: floating, N: int >= 0, num_axes: int >= 1 = 1, centers: bool = true]",
           {LayerNormBody, LayerNormShape, [](FusedForward&) { return false; }});
}

}  // namespace capstan
