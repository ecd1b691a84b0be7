#include "cpu/nn/layer_norm.h"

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
  return {NormalizeInSteps(
              {inputs[0], optional(kNormScale), optional(kNormOffset), inputs[kNormEpsilon],
               op.attr<bool>("centers"), op.attr<bool>("fixes_mean")},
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

// Nothing unless each weight has one number for each of a row's.
std::optional<cpu::RowNorm> RowNormOf(const Op& op, TensorSpan inputs) {
  const Tensor& x = inputs[0];
  if (x.dtype() != DType::kFloat32 || x.size() == 0) return {};
  const Shape row = x.shape().Slice(-static_cast<int>(op.attr<int64_t>("num_axes")));
  const int64_t width = row.NumElements();
  for (const Tensor& weight : inputs.subspan(kNormScale)) {
    if (weight.size() != width || weight.rank() < row.rank() || weight.rank() > x.rank() ||
        weight.shape().Slice(-row.rank()) != row) {
      return {};
    }
  }
  const auto weight = [&](size_t i) {
    return i < inputs.size() ? inputs[i].data<float>() : nullptr;
  };
  return cpu::RowNorm{x.size() / width,        width,
                      x.data<float>(),         weight(kNormScale),
                      weight(kNormOffset),     *inputs[kNormEpsilon].data<float>(),
                      op.attr<bool>("centers")};
}

bool LayerNormForward(FusedForward& f) {
  const std::optional<cpu::RowNorm> norm = RowNormOf(f.c.op(), f.c.inputs());
  if (!norm) return false;
  auto* const moments = reinterpret_cast<cpu::RowMoments*>(f.Workspace(2 * norm->rows));
  cpu::NormalizeRows(*norm, f.c.AllocateInPlace(0).data<float>(), moments);
  return true;
}

bool LayerNormBackward(FusedBackward& b) {
  const std::optional<cpu::RowNorm> norm = RowNormOf(b.op, b.inputs);
  if (!norm || b.needs(kNormEpsilon)) return false;
  const auto wanted = [&](int i) { return b.needs(i) ? b.Allocate(i).data<float>() : nullptr; };
  cpu::NormalizeRowsBackward(
      *norm, {reinterpret_cast<const cpu::RowMoments*>(b.workspace), b.grads[0].data<float>(),
              wanted(0), wanted(kNormScale), wanted(kNormOffset)});
  return true;
}

}  // namespace

// Normalises over the last `num_axes`. `affine` has nothing, a scale, or a scale and an offset.
CAPSTAN_OP_FAMILY(FusedLayerNorm) {
  AddFused(ops,
           "_LayerNorm(x: T, epsilon: T, affine: N*T) -> (y: T) "
           "[T: floating, N: int >= 0, num_axes: int >= 1 = 1, centers: bool = true, "
           "fixes_mean: bool = false]",
           {LayerNormBody, LayerNormShape, LayerNormForward, LayerNormBackward});
}

}  // namespace capstan
