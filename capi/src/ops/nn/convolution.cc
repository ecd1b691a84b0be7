#include "cpu/conv/convolution.h"

#include <array>

#include "ops/linalg/product_kernel.h"
#include "ops/op_family.h"
#include "runtime/table/image_layout.h"

namespace capstan {
namespace {

using Pass = cpu::ConvolutionPass;

// Three ops, each of which computes one of input, filter and output from the other two. Each is
// linear in both, so their gradients are each other.
struct Trio {
  const char* output_op;
  const char* input_op;
  const char* filter_op;
  int spatial_rank;
  bool depthwise;
};

constexpr Trio kPlanar = {"Conv2D", "Conv2DBackpropInput", "Conv2DBackpropFilter", 2, false};
constexpr Trio kVolumetric = {"Conv3D", "Conv3DBackpropInputV2", "Conv3DBackpropFilterV2", 3,
                              false};
constexpr Trio kDepthwise = {"DepthwiseConv2dNative", "DepthwiseConv2dNativeBackpropInput",
                             "DepthwiseConv2dNativeBackpropFilter", 2, true};

int64_t OutputChannels(const Trio& trio, const Shape& input, int64_t channels,
                       const Shape& filter) {
  if (trio.depthwise) {
    Check(DimsAgree(channels, filter[-2]), "channels differ: the input is {}, the filter is {}",
          input, filter);
    channels = MergeDims(channels, filter[-2]);
    return channels < 0 || filter[-1] < 0 ? kUnknownDim : CheckedMultiply(channels, filter[-1]);
  }
  if (channels >= 0 && filter[-2] >= 0 && channels != filter[-2]) {
    Check(channels > 0 && filter[-2] > 0 && channels % filter[-2] == 0,
          "the input's channels must be a multiple of the filter's: the input is {}, "
          "the filter is {}",
          input, filter);
    const int64_t groups = channels / filter[-2];
    Check(filter[-1] < 0 || filter[-1] % groups == 0,
          "the output channels do not divide into {} groups: the input is {}, the filter is {}",
          groups, input, filter);
  }
  return filter[-1];
}

cpu::Window WindowOf(const ShapeContext& c, const ImageLayout& layout, const Shape& input,
                     const Shape& filter) {
  const auto& strides = c.attr<Dims>("strides");
  const auto& dilations = c.attr<Dims>("dilations");
  layout.CheckSpatialSizes("strides", strides);
  layout.CheckSpatialSizes("dilations", dilations);
  return layout.Slide(input, filter.Slice(0, -2).dims(), strides, &dilations);
}

// Conv2DBackpropInput also takes the height and width alone.
Shape ListedInputShape(const ShapeContext& c, const Trio& trio, const ImageLayout& layout) {
  if (&trio != &kPlanar || c.input(0).size() != 2) return ListedShape(c, 0, layout.rank());
  const Shape area = c.ShapeFrom(0);
  Dims dims(4, c.WithRank(2, 4)[0]);
  dims[layout.channel_axis()] = c.WithRank(1, 4)[2];
  for (int i = 0; i < 2; ++i) dims[layout.spatial_axis(i)] = area[i];
  return dims;
}

void InferConvolutionShape(ShapeContext& c, const Trio& trio, Pass pass) {
  const ImageLayout layout(c.op(), trio.spatial_rank);
  const int rank = layout.rank();
  const Shape input =
      pass == Pass::kInputGradient ? ListedInputShape(c, trio, layout) : c.WithRank(0, rank);
  const Shape filter =
      pass == Pass::kFilterGradient ? ListedShape(c, 1, rank) : c.WithRank(1, rank);
  const int64_t channels = OutputChannels(trio, input, input[layout.channel_axis()], filter);
  const Shape output = layout.OutputShape(WindowOf(c, layout, input, filter), channels);
  if (pass == Pass::kOutput) return c.SetShape(0, output);
  ExpectShape(c, 2, output);
  c.SetShape(0, pass == Pass::kInputGradient ? input : filter);
}

void RunConvolution(KernelContext& c, const Trio& trio, Pass pass) {
  const ImageLayout layout(c.op(), trio.spatial_rank);
  const Shape& input_shape = pass == Pass::kInputGradient ? c.output_shape(0) : c.shape(0);
  const Shape& filter_shape = pass == Pass::kFilterGradient ? c.output_shape(0) : c.shape(1);
  const Shape& output_shape = pass == Pass::kOutput ? c.output_shape(0) : c.shape(2);
  if (input_shape.NumElements() == 0 || filter_shape.NumElements() == 0 ||
      output_shape.NumElements() == 0) {
    c.AllocateZeros(0);
    return;
  }
  const auto image = [&](bool is_result, int i) {
    return is_result ? layout.AllocateChannelsLast(c, 0) : layout.ToChannelsLast(c.input(i));
  };
  Tensor input = image(pass == Pass::kInputGradient, 0);
  Tensor output = image(pass == Pass::kOutput, 2);
  const Tensor& filter = pass == Pass::kFilterGradient ? c.Allocate(0) : c.input(1);
  const int64_t group_inputs = trio.depthwise ? 1 : filter.dim(-2);
  const int64_t groups = input.dim(-1) / group_inputs;
  cpu::Convolve({.dtype = input.dtype(),
                 .pass = pass,
                 .window = WindowOf(c, layout, input_shape, filter_shape),
                 .groups = groups,
                 .group_inputs = group_inputs,
                 .group_outputs = output.dim(-1) / groups,
                 .input = input.raw(),
                 .filter = filter.raw(),
                 .output = output.raw(),
                 .derived = pass == Pass::kFilterGradient ? nullptr : filter.derived()});
  if (pass == Pass::kFilterGradient) return;
  c.SetOutput(0, layout.FromChannelsLast(std::move(pass == Pass::kOutput ? output : input)));
}

Gradients Differentiate(const Backward& b, const Trio& trio, Pass pass) {
  // Input, filter and output: the gradient stands in for the one that the op computed.
  const int computed = pass == Pass::kInputGradient ? 0 : pass == Pass::kFilterGradient ? 1 : 2;
  const auto array = [&](int i) { return i == computed ? b.grad(0) : Conj(b.input(i)); };
  const Attrs attrs = AttrsOf(b.op());
  const std::array<const char*, 3> ops = {trio.input_op, trio.filter_op, trio.output_op};
  Gradients gradients;
  gradients.resize(b.num_inputs());
  for (int i = 0; i < b.num_inputs(); ++i) {
    if (i == computed || !b.needs(i)) continue;
    Tensors inputs;
    for (int j = 0; j < (i == 2 ? 2 : 3); ++j) {
      inputs.push_back(j == i ? ShapeOf(b.input_like(i)) : array(j));
    }
    gradients[i] = CallFirst(GetOp(ops[i]), inputs, attrs);
  }
  return gradients;
}

void AddTrio(OpTable& ops, const Trio& trio, const std::string& attrs) {
  const auto add = [&](Pass pass, const std::string& head, const char* more_attrs, Saves saves) {
    ops.Add(head + " -> (output: T) [T: inexact|int32, " + attrs + more_attrs + "]")
        .Shape([&trio, pass](ShapeContext& c) { InferConvolutionShape(c, trio, pass); })
        .Kernel(AsProduct([&trio, pass](KernelContext& c) { RunConvolution(c, trio, pass); }))
        .Gradient(saves, [&trio, pass](const Backward& b) { return Differentiate(b, trio, pass); });
  };
  const bool has_size_type = trio.spatial_rank == 3;
  add(Pass::kOutput, fmt::format("{}(input: T, filter: T)", trio.output_op), "",
      Saves::OtherFactor());
  add(Pass::kInputGradient,
      fmt::format("{}(input_sizes: {}, filter: T, out_backprop: T)", trio.input_op,
                  has_size_type ? "Tshape" : "int32"),
      has_size_type ? ", Tshape: index = int32" : "", Saves::Input(1, 2));
  add(Pass::kFilterGradient,
      fmt::format("{}(input: T, filter_sizes: int32, out_backprop: T)", trio.filter_op), "",
      Saves::Input(0, 2));
}

}  // namespace

CAPSTAN_OP_FAMILY(Convolution) {
  const std::string planar =
      "padding: SAME|VALID|EXPLICIT, explicit_paddings: list(int) = [], "
      "data_format: NHWC|NCHW = 'NHWC', dilations: list(int) = [1,1,1,1]";
  AddTrio(ops, kPlanar, "strides: list(int), use_cudnn_on_gpu: bool = true, " + planar);
  AddTrio(ops, kDepthwise, "strides: list(int), " + planar);
  AddTrio(ops, kVolumetric,
          "strides: list(int) >= 5, padding: SAME|VALID, data_format: NDHWC|NCDHW = 'NDHWC', "
          "dilations: list(int) = [1,1,1,1,1]");
}

}  // namespace capstan
