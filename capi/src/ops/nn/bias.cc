#include "core/allocator.h"
#include "cpu/elementwise/convert.h"
#include "ops/op_family.h"
#include "runtime/frame.h"
#include "runtime/table/image_layout.h"

namespace capstan {
namespace {

int BiasAxis(const ShapeContext& c) {
  return ChannelsComeFirst(c.op()) ? 1 : c.shape(0).rank() - 1;
}

void BiasAddShape(ShapeContext& c) {
  const Shape& value = c.WithRankAtLeast(0, 2);
  const int64_t channels = c.WithRank(1, 1)[0];
  if (!value.has_rank()) return;
  Dims dims = value.dims();
  int64_t& dim = dims[BiasAxis(c)];
  Check(DimsAgree(dim, channels), "bias must match axis {} of value: value is {}, bias is {}",
        BiasAxis(c), c.input(0), c.input(1));
  dim = MergeDims(dim, channels);
  c.SetShape(0, std::move(dims));
}

void BiasAddKernel(KernelContext& c) {
  const Tensor& value = c.input(0);
  const Tensor& bias = c.input(1);
  if (value.size() > 0 && kFloating.Contains(value.dtype())) {
    cpu::AddToChannels(ChannelsOf(c.op(), value), value.raw(), bias.raw(),
                       c.AllocateInPlace(0).raw());
    return;
  }
  Dims dims(value.rank(), 1);
  dims[BiasAxis(c)] = bias.size();
  const FrameScope unrecorded(EmptyFrame());
  c.SetOutput(0, value + bias.Reshaped(dims));
}

void BiasAddGradKernel(KernelContext& c) {
  const Tensor& grad = c.input(0);
  if (grad.size() == 0) {
    c.AllocateZeros(0);
    return;
  }
  const cpu::Channels channels = ChannelsOf(c.op(), grad);
  if (kFloating.Contains(grad.dtype())) {
    const Scratch<double> sums(channels.count);
    cpu::SumChannels(channels, grad.raw(), sums.data());
    cpu::Convert(DType::kFloat64, sums.data(), grad.dtype(), c.Allocate(0).raw(), channels.count);
    return;
  }
  const FrameScope unrecorded(EmptyFrame());
  c.SetOutput(0,
              Sum(grad.Reshaped({channels.outer, channels.count, channels.inner}), Ints({0, 2})));
}

// The default needs no attrs, and so no op of its own to be prepared.
Attrs FormatOf(const Backward& b) { return ChannelsComeFirst(b.op()) ? AttrsOf(b.op()) : Attrs(); }

}  // namespace

CAPSTAN_OP_FAMILY(Bias) {
  ops.Add("BiasAdd(value: T, bias: T) -> (output: T) [T: numeric, data_format: NHWC|NCHW = 'NHWC']")
      .Shape(BiasAddShape)
      .Kernel(Widened(BiasAddKernel))
      .Gradient(Saves::Shapes(), [](const Backward& b) -> Gradients {
        return {b.grad(0), b.For(1, [&] { return Call<"BiasAddGrad">({b.grad(0)}, FormatOf(b)); })};
      });

  ops.Add(
         "BiasAddGrad(out_backprop: T) -> (output: T) "
         "[T: numeric, data_format: NHWC|NCHW = 'NHWC']")
      .Shape([](ShapeContext& c) { c.SetShape(0, {c.WithRankAtLeast(0, 2)[BiasAxis(c)]}); })
      .Kernel(Widened(BiasAddGradKernel))
      .Gradient(Saves::Shapes(), [](const Backward& b) {
        return Call<"BiasAdd">({ZerosFor(b.input_like(0)), b.grad(0)}, FormatOf(b));
      });
}

}  // namespace capstan
