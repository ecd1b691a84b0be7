#include "cpu/conv/pooling.h"

#include <cmath>

#include "core/dispatch.h"
#include "ops/array/array_support.h"
#include "ops/composite.h"
#include "runtime/table/image_layout.h"

namespace capstan {
namespace {

using cpu::PoolingPass;

// How one call pools.
struct Pooled {
  cpu::Window window;
  int64_t channels = 0;
  Shape shape;  // Of the pooled tensor.
};

// The V2 ops take ksize and strides as their last two inputs.
bool TakesSizes(const Op& op) { return op.def().IndexOf("ksize") < 0; }

std::optional<Dims> SizesOf(const ShapeContext& c, AttrName name, int from_end) {
  if (!TakesSizes(c.op())) return c.attr<Dims>(name);
  c.WithRank(c.num_inputs() - from_end, 1);
  return c.KnownInts(c.num_inputs() - from_end);
}

// Pooling across the channels treats each pixel as a row of one channel.
Pooled PoolChannels(const ImageLayout& layout, const Shape& input, const Dims& sizes,
                    const Dims& strides) {
  const int axis = layout.channel_axis();
  Dims only_channels(layout.rank(), 1);
  const int64_t size = only_channels[axis] = sizes[axis];
  Check(sizes == only_channels && strides == only_channels &&
            (input[axis] < 0 || input[axis] % size == 0),
        "a window across the channels must span no other axis, equal its stride and divide the "
        "channels: ksize is {}, strides is {}, the input is {}",
        sizes, strides, input);
  Dims dims = input.dims();
  if (dims[axis] >= 0) dims[axis] /= size;
  Pooled pooled = {.channels = 1, .shape = dims};
  pooled.window.axes[2] = {input.NumElements(), pooled.shape.NumElements(), size, size};
  return pooled;
}

Pooled PooledOf(const ShapeContext& c, const ImageLayout& layout, const Shape& input) {
  const std::optional<Dims> sizes = SizesOf(c, "ksize", 2);
  const std::optional<Dims> strides = SizesOf(c, "strides", 1);
  if (!sizes || !strides)
    return {.shape = Shape{input[0]}.Concat(Shape::OfRank(layout.rank() - 1))};
  layout.CheckSizes("ksize", *sizes);
  const bool pools_channels = (*sizes)[layout.channel_axis()] > 1 &&
                              c.attr<std::string>("padding") != "EXPLICIT" && c.num_outputs() == 1;
  if (pools_channels) return PoolChannels(layout, input, *sizes, *strides);
  layout.CheckSpatialSizes("ksize", *sizes);
  layout.CheckSpatialSizes("strides", *strides);
  const cpu::Window window = layout.Slide(input, layout.Spatial(*sizes), *strides, nullptr);
  const int64_t channels = input[layout.channel_axis()];
  if (c.attr<std::string>("padding") == "EXPLICIT") {
    const auto& pads = c.attr<Dims>("explicit_paddings");
    for (size_t i = 0; i < pads.size(); ++i) {
      Check(pads[i] == 0 || (pads[i] < (*sizes)[i / 2] && input[static_cast<int64_t>(i / 2)] != 0),
            "a window would cover only padding: explicit_paddings is {}, ksize is {}, "
            "the input is {}",
            pads, *sizes, input);
    }
  }
  return {window, channels, layout.OutputShape(window, channels)};
}

bool Scatters(PoolingPass pass) {
  return pass == PoolingPass::kMaxScatter || pass == PoolingPass::kAverageScatter;
}

void InferPoolingShape(ShapeContext& c, int spatial_rank, PoolingPass pass) {
  const ImageLayout layout(c.op(), spatial_rank);
  const Shape input = pass == PoolingPass::kAverageScatter ? ListedShape(c, 0, layout.rank())
                                                           : c.WithRank(0, layout.rank());
  const Shape pooled = PooledOf(c, layout, input).shape;
  if (pass != PoolingPass::kMax && pass != PoolingPass::kAverage) ExpectShape(c, 1, pooled);
  if (pass == PoolingPass::kMaxScatter) ExpectShape(c, 2, pooled);
  if (pass == PoolingPass::kMaxGather) ExpectShape(c, 2, input);
  for (int i = 0; i < c.num_outputs(); ++i) c.SetShape(i, Scatters(pass) ? input : pooled);
}

// The way for integers, and for callers that want to know where each maximum lies.
template <typename T>
void PoolWithIndices(const Pooled& pooled, const T* input, T* output, int64_t* indices) {
  const int64_t channels = pooled.channels;
  const auto visit = [&](const cpu::WindowRun& run) {
    for (int64_t i = 0; i < run.count; ++i) {
      T* const largest = output + (run.first + i) * channels;
      int64_t* const winners = indices + (run.first + i) * channels;
      for (const cpu::Tap& tap : run.taps) {
        const int64_t at = (tap.pixel + i * run.stride) * channels;
        const bool is_first = &tap == run.taps.data();
        for (int64_t j = 0; j < channels; ++j) {
          if (!is_first && (input[at + j] <= largest[j] || std::isnan(largest[j]))) continue;
          largest[j] = input[at + j];
          winners[j] = at + j;
        }
      }
    }
  };
  cpu::ParallelFor(
      pooled.window.Outputs(), pooled.window.MaxTaps() * channels,
      [&](int64_t begin, int64_t end) { cpu::ForEachRun(pooled.window, begin, end, visit); });
}

Tensor PoolWithIndices(const Pooled& pooled, const Tensor& input, const Tensor& output) {
  Tensor indices = Tensor::Allocate(DType::kInt64, output.shape());
  if (output.size() == 0) return indices;
  DispatchReal(input.dtype(), [&]<typename T>() {
    PoolWithIndices(pooled, input.data<T>(), output.data<T>(), indices.data<int64_t>());
  });
  return indices;
}

void RunPooling(KernelContext& c, int spatial_rank, PoolingPass pass) {
  const ImageLayout layout(c.op(), spatial_rank);
  const Pooled pooled = PooledOf(c, layout, Scatters(pass) ? c.output_shape(0) : c.shape(0));
  if (pooled.shape.NumElements() == 0) {
    c.AllocateZeros(0);
    return;
  }
  const bool has_original = pass == PoolingPass::kMaxScatter || pass == PoolingPass::kMaxGather;
  Tensor from = layout.ToChannelsLast(c.input(has_original ? 2 : Scatters(pass) ? 1 : 0));
  Tensor to = layout.AllocateChannelsLast(c, 0);
  if (!kFloating.Contains(from.dtype())) {
    PoolWithIndices(pooled, from, to);
  } else {
    // MaxPool3DGrad's original may be of another dtype, and narrowing it could move a winner.
    const DType dtype =
        has_original && c.input(0).dtype() == DType::kFloat64 ? DType::kFloat64 : from.dtype();
    const Tensor original =
        has_original ? Converted(layout.ToChannelsLast(c.input(0)), dtype) : from;
    from = Converted(from, dtype);
    if (to.dtype() != dtype) to = Tensor::Allocate(dtype, to.shape());
    cpu::Pool({pass, dtype, pooled.window, pooled.channels, from.raw(), to.raw(), original.raw()});
    to = Converted(to, c.output_dtype(0));
  }
  c.SetOutput(0, layout.FromChannelsLast(std::move(to)));
}

void ArgmaxKernel(KernelContext& c) {
  const Tensor& input = c.input(0);
  const Pooled pooled = PooledOf(c, ImageLayout(c.op(), 2), input.shape());
  const int64_t limit =
      c.attr<bool>("include_batch_in_index") ? input.size() : input.shape().Slice(1).NumElements();
  Check(c.output_dtype(1) == DType::kInt64 || limit <= INT32_MAX,
        "indices into {} do not fit int32", input);
  const Tensor indices = PoolWithIndices(pooled, input, c.Allocate(0));
  if (limit < input.size()) {
    for (int64_t& index : indices.elements<int64_t>()) index %= limit;
  }
  c.SetOutput(1, Converted(indices, c.output_dtype(1)));
}

// Calls a sibling of the differentiated op, with the same window.
Tensor CallSibling(const Backward& b, const char* name, Tensors inputs) {
  if (TakesSizes(b.op())) {
    for (const int from_end : {2, 1}) inputs.push_back(b.input(b.num_inputs() - from_end));
  }
  return CallFirst(GetOp(name), inputs, AttrsOf(b.op()));
}

// MaxPoolGradGrad has no explicit padding, so it is given padded tensors.
Tensor GatherWithExplicitPadding(const Backward& b) {
  const auto& pads = b.attr<Dims>("explicit_paddings");
  const Tensor paddings = Literal(Tensor::OfInts(pads).Reshaped({4, 2}));
  const Tensor original = Call<"PadV2">({b.input(0), paddings, ScalarLike(-HUGE_VAL, b.input(0))});
  Attrs attrs = AttrsOf(b.op());
  attrs.insert(attrs.begin(), {"padding", "VALID"});
  return Call<"MaxPoolGradGrad">({original, b.input(1), Call<"Pad">({b.grad(0), paddings})}, attrs);
}

GradientRule MaxPoolGradient(const char* scatter) {
  return [scatter](const Backward& b) {
    return CallSibling(b, scatter, {b.input(0), b.output(0), b.grad(0)});
  };
}

// Scattering and gathering are each other's transpose, and constant in where the winners lie.
GradientRule TransposedBy(const char* sibling) {
  return [sibling](const Backward& b) -> Gradients {
    const auto transposed = [&] {
      if (b.attr<std::string>("padding") == "EXPLICIT") return GatherWithExplicitPadding(b);
      const DType dtype = b.input(0).dtype();
      const Tensor grad = Cast(b.grad(0), dtype);
      return Cast(CallSibling(b, sibling, {b.input(0), b.input(1), grad}), b.grad(0).dtype());
    };
    return {b.For(0, [&] { return ZerosFor(b.input_like(0)); }),
            b.For(1, [&] { return ZerosFor(b.input_like(1)); }), b.For(2, transposed)};
  };
}

// The inputs are the images, a gradient, and the positions that MaxPoolWithArgmax gave.
void CheckArgmax(ShapeContext& c, PoolingPass pass) {
  const Shape input = c.WithRank(0, 4);
  const Shape pooled = PooledOf(c, ImageLayout(c.op(), 2), input).shape;
  ExpectShape(c, 1, pass == PoolingPass::kMaxScatter ? pooled : input);
  ExpectShape(c, 2, pooled);
}

// Pairs of a row and a place in it, for the matrix whose shape is set as `rows`.
Tensor ArgmaxPairs(const Op& op, TensorSpan x, Tensor& rows) {
  const auto number = [](int64_t n) { return Int(n, DType::kInt64); };
  const Tensor places = Cast(x[2], DType::kInt64);
  const int64_t outer_axes = op.attr<bool>("include_batch_in_index") ? 0 : 1;
  const Tensor shape = ShapeOf(x[0], DType::kInt64);
  const Tensor count = ProductOf(Head(shape, Int(outer_axes)));
  rows = Concat({count, ProductOf(Tail(shape, Int(outer_axes)))});
  const Tensor row = Reshape(Iota(number(0), Reshape(count, Dims{})), Dims{-1, 1, 1, 1});
  return Call<"Pack">({BroadcastLike(row, places), places}, {{"axis", -1}});
}

Tensors ScatterToArgmax(const Op& op, TensorSpan x) {
  Tensor rows;
  const Tensor pairs = ArgmaxPairs(op, x, rows);
  return {ReshapeLike(Call<"ScatterNd">({pairs, x[1], rows}), x[0])};
}

Tensors GatherFromArgmax(const Op& op, TensorSpan x) {
  Tensor rows;
  const Tensor pairs = ArgmaxPairs(op, x, rows);
  return CallAll<"GatherNd">({Reshape(x[1], rows), pairs});
}

GradientRule AveragePoolGradient(const char* scatter) {
  return [scatter](const Backward& b) {
    return CallSibling(b, scatter, {ShapeOf(b.input_like(0)), b.grad(0)});
  };
}

GradientRule AverageScatterGradient(const char* pool) {
  return [pool](const Backward& b) -> Gradients {
    return {Gradient(), CallSibling(b, pool, {b.grad(0)})};
  };
}

}  // namespace

CAPSTAN_OP_FAMILY(Pooling) {
  const auto add = [&](const std::string& signature, int spatial_rank, PoolingPass pass,
                       GradientRule gradient) {
    const Saves saves = pass == PoolingPass::kMax ? Saves::Input(0) | Saves::Output(0)
                        : pass == PoolingPass::kMaxScatter || pass == PoolingPass::kMaxGather
                            ? Saves::Input(0, 1)
                            : Saves::Shapes();
    ops.Add(signature)
        .Shape([=](ShapeContext& c) { InferPoolingShape(c, spatial_rank, pass); })
        .Kernel(Widened([=](KernelContext& c) { RunPooling(c, spatial_rank, pass); }))
        .Gradient(saves, std::move(gradient));
  };
  const std::string sizes = "ksize: list(int) >= 4, strides: list(int) >= 4, ";
  const std::string explicit_padding =
      sizes + "padding: SAME|VALID|EXPLICIT, explicit_paddings: list(int) = [], ";
  const std::string format = "data_format: NHWC|NCHW = 'NHWC', ";
  const std::string padding = "padding: SAME|VALID, ";
  const std::string planar = "-> (output: T) [" + sizes + padding + format;
  const std::string by_inputs = "ksize: int32, strides: int32) -> (output: T) [";
  const std::string volumetric =
      "-> (output: T) [ksize: list(int) >= 5, strides: list(int) >= 5, " + padding +
      "data_format: NDHWC|NCDHW = 'NDHWC', ";
  const std::string originals = "(orig_input: T, orig_output: T, grad: T";
  const std::string any_format = "data_format: NHWC|NCHW|NCHW_VECT_C = 'NHWC']";

  add("MaxPool(input: T) -> (output: T) [T: real = float32, " + explicit_padding + any_format, 2,
      PoolingPass::kMax, MaxPoolGradient("MaxPoolGrad"));
  add("MaxPoolGrad" + originals + ") -> (output: T) [" + explicit_padding + format +
          "T: floating = float32]",
      2, PoolingPass::kMaxScatter, TransposedBy("MaxPoolGradGrad"));
  add("MaxPoolGradGrad" + originals + ") " + planar + "T: floating]", 2, PoolingPass::kMaxGather,
      TransposedBy("MaxPoolGrad"));

  add("MaxPoolV2(input: T, " + by_inputs + "T: real = float32, " + padding + any_format, 2,
      PoolingPass::kMax, MaxPoolGradient("MaxPoolGradV2"));
  add("MaxPoolGradV2" + originals + ", " + by_inputs + padding + format + "T: floating = float32]",
      2, PoolingPass::kMaxScatter, TransposedBy("MaxPoolGradGradV2"));
  add("MaxPoolGradGradV2" + originals + ", " + by_inputs + padding + format + "T: floating]", 2,
      PoolingPass::kMaxGather, TransposedBy("MaxPoolGradV2"));

  add("MaxPool3D(input: T) " + volumetric + "T: real]", 3, PoolingPass::kMax,
      MaxPoolGradient("MaxPool3DGrad"));
  add("MaxPool3DGrad(orig_input: TInput, orig_output: TInput, grad: T) " + volumetric +
          "T: floating = float32, TInput: floating = float32]",
      3, PoolingPass::kMaxScatter, TransposedBy("MaxPool3DGradGrad"));
  add("MaxPool3DGradGrad" + originals + ") " + volumetric + "T: floating]", 3,
      PoolingPass::kMaxGather, TransposedBy("MaxPool3DGrad"));

  add("AvgPool(value: T) " + planar + "T: floating]", 2, PoolingPass::kAverage,
      AveragePoolGradient("AvgPoolGrad"));
  add("AvgPoolGrad(orig_input_shape: int32, grad: T) " + planar + "T: floating]", 2,
      PoolingPass::kAverageScatter, AverageScatterGradient("AvgPool"));
  add("AvgPool3D(input: T) " + volumetric + "T: floating]", 3, PoolingPass::kAverage,
      AveragePoolGradient("AvgPool3DGrad"));
  add("AvgPool3DGrad(orig_input_shape: int32, grad: T) " + volumetric + "T: floating]", 3,
      PoolingPass::kAverageScatter, AverageScatterGradient("AvgPool3D"));

  ops.Add("MaxPoolWithArgmax(input: T) -> (output: T, argmax: Targmax) [" + sizes +
          "Targmax: index = int64, " + padding + "include_batch_in_index: bool = false, T: real]")
      .Shape([](ShapeContext& c) { InferPoolingShape(c, 2, PoolingPass::kMax); })
      .Kernel(Widened(ArgmaxKernel))
      .Gradient(Saves::Input(0) | Saves::Output(0), MaxPoolGradient("MaxPoolGrad"));
  const std::string by_argmax = "WithArgmax(input: T, grad: T, argmax: Targmax) -> (output: T) [" +
                                sizes + padding +
                                "include_batch_in_index: bool = false, Targmax: index, T: real]";
  AddComposite(ops, "MaxPoolGrad" + by_argmax, ScatterToArgmax,
               [](ShapeContext& c) { CheckArgmax(c, PoolingPass::kMaxScatter); });
  AddComposite(ops, "MaxPoolGradGrad" + by_argmax, GatherFromArgmax,
               [](ShapeContext& c) { CheckArgmax(c, PoolingPass::kMaxGather); });
}

}  // namespace capstan
