// The training form of batch normalization that tf.nn.moments and tf.nn.batch_normalization make,
// over every axis but the last. The workspace holds the mean and then the variance.

#include "cpu/nn/batch_norm.h"

#include <numeric>

#include "ops/fused/fused_op.h"
#include "runtime/table/image_layout.h"

namespace capstan {
namespace {

void BatchNormShape(ShapeContext& c) {
  const Shape x = c.WithRank(0, static_cast<int>(c.attr<int64_t>("rank")));
  const Shape vector = {x[-1]};
  ExpectShape(c, 1, vector);
  ExpectShape(c, 2, vector);
  c.SetShape(0, x);
  c.SetShape(1, vector);
  c.SetShape(2, vector);
}

Tensors BatchNormBody(const Op& op, TensorSpan inputs) {
  const Tensor& x = inputs[0];
  Dims leading(op.attr<int64_t>("rank") - 1);
  std::iota(leading.begin(), leading.end(), 0);
  const Tensor mean = Call<"Mean">({x, Ints(leading)});
  // This changes only the second derivative.
  const Tensor center = op.attr<bool>("stops_mean") ? Call<"StopGradient">({mean}) : mean;
  const Tensor variance = Call<"Mean">({Call<"SquaredDifference">({x, center}), Ints(leading)});
  const Tensor gain = Call<"Rsqrt">({variance + op.attr<float>("epsilon")}) * inputs[1];
  return {x * gain + (inputs[2] - mean * gain), mean, variance};
}

bool NormalizeBatch(FusedForward& forward) {
  KernelContext& c = forward.c;
  const Tensor& x = c.input(0);
  if (x.size() == 0 || !cpu::ActsAsChain(c.input(1), c.attr<float>("epsilon"))) return false;
  const cpu::Channels channels = ChannelsOf(c.op(), x);
  const cpu::Moments moments = cpu::MomentsOf(channels, x);
  cpu::BatchNorm(channels, x, c.input(1), c.input(2), moments, c.attr<float>("epsilon"))
      .Forward(c.Allocate(0));
  c.SetOutput(1, moments.mean);
  c.SetOutput(2, moments.variance);
  if (float* const workspace = forward.Workspace(2 * channels.count)) moments.CopyTo(workspace);
  return true;
}

bool NormalizeBatchBackward(FusedBackward& b) {
  if (b.grads[1] || b.grads[2]) return false;
  const Tensor& x = b.inputs[0];
  const cpu::BatchNorm norm(ChannelsOf(b.op, x), x, b.inputs[1], {},
                            cpu::Moments::CopiedFrom(b.workspace, x.dim(-1)),
                            b.op.attr<float>("epsilon"));
  const auto [of_scale, of_offset] =
      norm.Backward({b.grads[0].raw()}, true, b.needs(0) ? b.Allocate(0) : Tensor());
  b.gradients[1] = of_scale;
  b.gradients[2] = of_offset;
  return true;
}

}  // namespace

CAPSTAN_OP_FAMILY(FusedBatchNorm) {
  AddFused(ops,
           "_BatchNorm(x: float32, scale: float32, offset: float32) -> (y: float32, mean: float32, "
           "variance: float32) [rank: int >= 2, epsilon: float, stops_mean: bool = true]",
           {BatchNormBody, BatchNormShape, NormalizeBatch, NormalizeBatchBackward});
}

}  // namespace capstan
