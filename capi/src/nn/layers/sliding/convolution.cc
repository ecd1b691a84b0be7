#include <algorithm>

#include "nn/activations.h"
#include "nn/layers/padding.h"
#include "nn/layers/parts.h"
#include "nn/layers/sliding/window.h"

namespace capstan::nn {
namespace {

// One call of any convolution.
class ConvolutionCall {
 public:
  ConvolutionCall(const Space& space, const LayerCall& c)
      : c_(c),
        window_(space, c.args),
        kernel_(c["kernel"]),
        channels_(space.ChannelsOf(c.input())) {
    window_.dilation = space.Sizes(c.args, "dilation");
  }

  Tensor Plain() const {
    // The op would take any multiple of the kernel's channels as groups.
    RequireChannels(kernel_.dim(-2) * c_.args.Int("groups"));
    if (window_.rank == 3) return Finish(Volumes(kernel_, c_.args.Int("groups")));
    return Finish(Call<"Conv2D">({Image(), Filter(kernel_.dim(-2), kernel_.dim(-1))}, attrs()));
  }

  Tensor Depthwise() const {
    RequireChannels(kernel_.dim(-2));
    if (window_.rank == 3) {
      return Finish(Volumes(Filter(1, channels_ * kernel_.dim(-1)), channels_));
    }
    const Dims strides = window_.OverAllAxes(window_.strides);
    // TensorFlow, which may load this in a saved function, has no other depthwise kernel.
    if (strides[1] == strides[2] && std::ranges::max(window_.dilation) == 1) {
      return Finish(
          Call<"DepthwiseConv2dNative">({Image(), Filter(channels_, kernel_.dim(-1))}, attrs()));
    }
    return Finish(Call<"Conv2D">({Image(), Filter(1, channels_ * kernel_.dim(-1))}, attrs()));
  }

  Tensor Transposed() const {
    RequireChannels(kernel_.dim(-1));
    const Tensor x = c_.input();
    Tensors lengths = {DimOf(x, 0)};
    if (window_.rank == 1) lengths.push_back(Int(1));
    for (int i = 0; i < window_.rank; ++i) {
      const int64_t stride = window_.strides[i];
      const int64_t overhang = window_.padding == "valid" ? window_.Reach(i) - stride : 0;
      lengths.push_back(ScaledLength(x, i + 1, stride, std::max<int64_t>(overhang, 0)));
    }
    lengths.push_back(Int(kernel_.dim(-2)));
    const Tensors inputs = {Call<"Pack">(lengths), Filter(kernel_.dim(-2), channels_), Image()};
    return Finish(window_.rank == 3 ? Call<"Conv3DBackpropInputV2">(inputs, attrs())
                                    : Call<"Conv2DBackpropInput">(inputs, attrs()));
  }

 private:
  // TensorFlow, which may load this in a saved function, has no Conv3D with groups.
  Tensor Volumes(const Tensor& kernel, int64_t groups) const {
    if (groups == 1) return Call<"Conv3D">({c_.input(), kernel}, attrs());
    const Tensor channel_axis = Int(4);
    Tensors parts = CallAll<"Split">({channel_axis, c_.input()}, {{"num_split", groups}});
    const Tensors filters = CallAll<"Split">({channel_axis, kernel}, {{"num_split", groups}});
    for (int64_t i = 0; i < groups; ++i) parts[i] = Call<"Conv3D">({parts[i], filters[i]}, attrs());
    parts.push_back(channel_axis);
    return Call<"ConcatV2">(parts);
  }

  void RequireChannels(int64_t built_for) const {
    Check(channels_ == built_for, "built for {} channels, got {}", built_for, c_.input());
  }

  Attrs attrs() const {
    Attrs attrs = window_.attrs();
    if (std::ranges::max(window_.dilation) > 1) {
      attrs.push_back({"dilations", window_.OverAllAxes(window_.dilation)});
    }
    return attrs;
  }

  Tensor Image() const {
    Tensor x = WithPaddingAt(c_.input(), TimeMaskOf(c_.input()), 0);
    if (window_.padding == "causal") {
      const Dims before_and_after = {0, 0, window_.Reach(0) - 1, 0, 0, 0};
      x = Call<"Pad">(
          {x, Literal(Tensor::OfInts(before_and_after, DType::kInt64).Reshaped({3, 2}))});
    }
    return window_.AsImage(x);
  }

  // The kernel as the op takes it, with these last two dimensions.
  Tensor Filter(int64_t rows, int64_t columns) const {
    const Shape shape =
        Shape(window_.OverAllAxes(window_.size)).Slice(1, -1).Concat({rows, columns});
    return shape == kernel_.shape() ? kernel_ : Reshape(kernel_, shape.dims());
  }

  Tensor Finish(Tensor image) const {
    if (const Tensor bias = c_.ValueIfAny("bias")) image = Call<"BiasAdd">({image, bias});
    const Tensor y = window_.FromImage(Activate(c_.args.Option("activation"), image));
    return WithMask(y, window_.OutputMask(TimeMaskOf(c_.input())));
  }

  const LayerCall& c_;
  SlidingWindow window_;
  const Tensor kernel_;
  const int64_t channels_;
};

void AddFilters(LayerBuilder& b, const Space& space, const Dims& channel_dims, int64_t outputs) {
  Dims kernel = space.Sizes(b.args, "size");
  kernel.append(channel_dims);
  AddKernelAndBias(b, kernel, outputs);
}

std::string ConvolutionSignature(const Space& space, const std::string& head, const char* tail) {
  return space.Spell(head +
                     "size: {1} > 0, activation: Activation = none, strides: {1} > 0 = 1,"
                     " padding: Padding = valid, use_bias: bool = true,"
                     " initializer: Initializer = glorot_uniform, dilation: {1} > 0 = 1" +
                     tail + ")");
}

void AddPlainConvolution(Catalog<LayerEntry>& layers, const Space& space) {
  layers
      .Add(ConvolutionSignature(space, "Conv{0}D(filters: int > 0, ", ", groups: int > 0 = 1"),
           space.Spell("A convolution of {3}, with a `kernel` [{2}, channels / groups, filters] "
                       "and a `bias` [filters]. Its taps are `dilation` apart, and each of the "
                       "`groups` of filters sees one group of channels."))
      .Require([&space](const Arguments& args) {
        if (space.rank > 1) RequireNotCausal(args);
        Check(args.Int("filters") % args.Int("groups") == 0,
              "{} filters do not divide into {} groups", args.Int("filters"), args.Int("groups"));
      })
      .Build([&space](LayerBuilder& b) {
        const int64_t channels = space.ChannelsOf(b.input());
        const int64_t groups = b.args.Int("groups");
        Check(channels % groups == 0, "the channels of {} do not divide into {} groups", b.input(),
              groups);
        AddFilters(b, space, {channels / groups, b.args.Int("filters")}, b.args.Int("filters"));
      })
      .With(space.masks())
      .Forward([&space](const LayerCall& c) { return ConvolutionCall(space, c).Plain(); });
}

void AddDepthwiseConvolution(Catalog<LayerEntry>& layers, const Space& space) {
  layers
      .Add(ConvolutionSignature(space, "DepthwiseConv{0}D(", ", depth_multiplier: int > 0 = 1"),
           space.Spell("Convolves each channel of {3} with `depth_multiplier` filters of its own. "
                       "It has a `kernel` [{2}, channels, depth multiplier] and a `bias`."))
      .Require([&space](const Arguments& args) {
        if (space.rank > 1) RequireNotCausal(args);
      })
      .Build([&space](LayerBuilder& b) {
        const int64_t channels = space.ChannelsOf(b.input());
        const int64_t multiplier = b.args.Int("depth_multiplier");
        AddFilters(b, space, {channels, multiplier}, CheckedMultiply(channels, multiplier));
      })
      .With(space.masks())
      .Forward([&space](const LayerCall& c) { return ConvolutionCall(space, c).Depthwise(); });
}

void AddTransposedConvolution(Catalog<LayerEntry>& layers, const Space& space) {
  layers
      .Add(ConvolutionSignature(space, "Conv{0}DTranspose(filters: int > 0, ", ""),
           space.Spell("A transposed convolution of {3}, which `strides` make larger. It has a "
                       "`kernel` [{2}, filters, channels] and a `bias` [filters]."))
      .Require(RequireNotCausal)
      .Build([&space](LayerBuilder& b) {
        const int64_t filters = b.args.Int("filters");
        AddFilters(b, space, {filters, space.ChannelsOf(b.input())}, filters);
      })
      .Forward([&space](const LayerCall& c) { return ConvolutionCall(space, c).Transposed(); });
}

}  // namespace

CAPSTAN_LAYER_FAMILY(Convolution) {
  for (const Space& space : kSpaces) {
    AddPlainConvolution(layers, space);
    AddTransposedConvolution(layers, space);
    AddDepthwiseConvolution(layers, space);
  }
}

}  // namespace capstan::nn
