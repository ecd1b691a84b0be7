#include "model/onnx/translators/vision/convolution.h"

#include <algorithm>

#include "model/onnx/translator.h"
#include "model/onnx/translators/vision/sampling.h"
#include "model/onnx/translators/vision/support.h"
#include "model/onnx/translators/vision/window.h"

namespace capstan::onnx {
namespace vision {
namespace {

Window FilterWindow(const NodeCall& n, const Value& x, const Value& w) {
  Check(w.rank() == SpatialRank(x) + 2, "X and W must have the same rank: X is {}, W is {}",
        x.shape(), w.shape());
  const Dims declared = n.ints_attr("kernel_shape");
  Check(declared.empty() || w.shape().Slice(2).IsCompatibleWith(declared),
        "kernel_shape is {}, and W is {}", declared, w.shape());
  return {n, ExtentsOf(x, 2), ExtentsOf(w, 2)};
}

int64_t GroupCount(const NodeCall& n, const Value& w) {
  const int64_t groups = n.int_attr("group", 1);
  Check(groups >= 1 && (w.dim(0) < 0 || w.dim(0) % groups == 0),
        "group must divide the first axis of W: group is {}, W is {}", groups, w.shape());
  return groups;
}

}  // namespace

Window ForwardWindow(const NodeCall& n, const Value& x, const Value& w) {
  Window window = FilterWindow(n, x, w);
  const int64_t groups = GroupCount(n, w);
  Check(w.dim(1) < 0 || DimsAgree(x.dim(1), CheckedMultiply(w.dim(1), groups)),
        "channels differ: X is {}, W is {}, group is {}", x.shape(), w.shape(), groups);
  window.ApplyAutoPad();
  window.RequireFit();
  return window;
}

namespace {

// From [outputs, a group's inputs, space...] to [space..., a group's inputs, outputs]. The stock
// ops tell the groups from that shape, and pick the depthwise kernel themselves.
Tensor StockFilter(const Value& w) {
  Dims order;
  for (int axis = 2; axis < w.rank(); ++axis) order.push_back(axis);
  order.append(Dims{1, 0});
  const Tensor filter = w.InOrder(order);
  return w.rank() == 3 ? WithAxis(filter, 0) : filter;
}

// The stock ops tell the groups from the channels, so a trace that has lost those is told them.
Tensor WithKnownChannels(const NodeCall& n, const Tensor& image, const Value& w) {
  if (image.dim(-1) >= 0 || w.dim(1) < 0) return image;
  const Shape shape = image.shape().Slice(0, -1).Concat({w.dim(1) * GroupCount(n, w)});
  return Call<"EnsureShape">({image}, {{"shape", shape}});
}

Tensor WithBias(const Tensor& y, const Tensor& bias) {
  if (!bias) return y;
  RequireShape("B", bias, {y.dim(-1)});
  return Call<"BiasAdd">({y, bias});
}

// Turns the node's window into that of the convolution whose gradient it is. Padding after an axis
// is negative where the result runs on past the last window.
void Reverse(const NodeCall& n, Window& window) {
  const Dims extra = SizesAttr(n, "output_padding", window.rank(), 0);
  Dims wanted = n.ints_attr("output_shape");
  if (std::ssize(wanted) == window.rank() + 2) wanted = Dims(wanted.begin() + 2, wanted.end());
  Check(wanted.empty() || std::ssize(wanted) == window.rank(),
        "output_shape must have {} entries, got {}", window.rank(), wanted);
  for (int i = 0; i < window.rank(); ++i) {
    WindowAxis& axis = window.axes[i];
    const Extent covered = (axis.input - 1) * axis.stride + axis.reach();
    if (wanted.empty()) {
      if (window.auto_pad != AutoPad::kNone) {
        axis.Pad((axis.reach() + extra[i] - axis.stride).AtLeast(0), window.auto_pad);
      }
      axis.after = axis.after - extra[i];
      axis.input = covered - axis.before - axis.after;
    } else {
      axis.Pad((covered + extra[i] - wanted[i]).AtLeast(0), window.auto_pad);
      axis.after = covered - axis.before - wanted[i];
      axis.input = wanted[i];
    }
    Check(!axis.input.IsBelow(1), "the result would be empty along spatial axis {}", i);
  }
  window.auto_pad = AutoPad::kNone;
}

// Whether the padding at each end is known, and leaves no room for a further window.
bool EndsAreRegular(const Window& window) {
  return std::ranges::all_of(window.axes, [](const WindowAxis& axis) {
    return axis.before.is_known() && axis.after.is_known() && !axis.after.IsBelow(1 - axis.stride);
  });
}

Value ConvTranspose(const NodeCall& n) {
  const Value& x = n.value(0);
  const Value& w = n.value(1);
  Window window = FilterWindow(n, x, w);
  const Extent channels = Extent::Of(w, 1) * GroupCount(n, w);
  Check(DimsAgree(x.dim(1), w.dim(0)), "channels differ: X is {}, W is {}", x.shape(), w.shape());
  Reverse(n, window);
  const Extent batch = Extent::Of(x, 0);
  const auto spread = [&](const StockWindow& stock, const Extents& space) {
    const Tensors inputs = {Packed(stock.Spread(space, batch, channels), DType::kInt32),
                            StockFilter(w), stock.Raised(ChannelsLast(x))};
    return stock.Lowered(stock.is_planar() ? Call<"Conv2DBackpropInput">(inputs, stock.attrs())
                                           : Call<"Conv3DBackpropInputV2">(inputs, stock.attrs()));
  };
  if (EndsAreRegular(window)) {
    Window regular = window;
    for (WindowAxis& axis : regular.axes) axis.after = axis.after.AtLeast(0);
    const StockWindow stock(regular, true);
    if (!stock.needs_padding()) {
      return FromChannelsLast(WithBias(spread(stock, window.inputs()), n.optional(2)));
    }
  }
  // Every window in full, then zeros where the result runs on, and then the part that is wanted.
  Window whole = window;
  Window overrun = window;
  Extents begin;
  for (int i = 0; i < window.rank(); ++i) {
    const WindowAxis& axis = window.axes[i];
    whole.axes[i].input = axis.before + axis.input + axis.after;
    whole.axes[i].before = whole.axes[i].after = overrun.axes[i].before = 0;
    overrun.axes[i].after = (Extent(0) - axis.after).AtLeast(0);
    begin.push_back(axis.before);
  }
  const Tensor y = Call<"Slice">({overrun.Padded(spread(StockWindow(whole, true), whole.inputs())),
                                  Packed(Between(0, begin, 0)),
                                  Packed(Between(batch, window.inputs(), channels))});
  return FromChannelsLast(WithBias(y, n.optional(2)));
}

// Where each element of each window reads along spatial axis i, before any offset:
// [the window's axes..., the result's axes...]
Tensor RegularPositions(const Window& window, int i, DType dtype) {
  const WindowAxis& axis = window.axes[i];
  const Tensor within = CountUp(axis.size, dtype) * static_cast<double>(axis.dilation);
  const Tensor starts =
      CountUp(axis.output(), dtype) * static_cast<double>(axis.stride) - axis.before.tensor(dtype);
  const int rank = 2 * window.rank();
  return AlongAxis(within, i, rank) + AlongAxis(starts, window.rank() + i, rank);
}

// Samples each window's elements into a row, which an ordinary convolution then spans.
Value DeformConv(const NodeCall& n) {
  const Value& x = n.value(0);
  const Value& w = n.value(1);
  const Window window = ForwardWindow(n, x, w);
  const int rank = window.rank();
  const int64_t groups = n.int_attr("offset_group", 1);
  Check(groups >= 1 && (x.dim(1) < 0 || x.dim(1) % groups == 0),
        "offset_group must divide the channels: offset_group is {}, X is {}", groups, x.shape());
  const Extent batch = Extent::Of(x, 0);
  const Extent channels = Extent::Of(x, 1);
  const Extent members = channels / groups;
  const Extents outputs = window.outputs();
  const Extent elements = Multiplied(window.sizes());
  const Extent windows = Multiplied(outputs);
  const DType dtype = WorkingType(x.dtype());
  // [batch * groups, the window's axes..., count, the result's axes...], split along `count`.
  const auto per_element = [&](const char* name, size_t input, int count) {
    Dims expected = {x.dim(0), (elements * groups * count).Or(kUnknownDim)};
    for (const Extent& output : outputs) expected.push_back(output.Or(kUnknownDim));
    RequireShape(name, n.value(input), expected);
    Extents shape = Between(batch * groups, window.sizes(), count);
    shape.insert(shape.end(), outputs.begin(), outputs.end());
    return CallAll<"Unpack">({Reshaped(Cast(n.input(input), dtype), shape)},
                             {{"num", count}, {"axis", rank + 1}});
  };
  Tensors positions = per_element("offset", 2, rank);
  for (int i = 0; i < rank; ++i) positions[i] = positions[i] + RegularPositions(window, i, dtype);
  const Value grouped = Reshaped(InWorkingType(ChannelsLast(x)),
                                 {batch, Multiplied(window.inputs()), groups, members});
  const Tensor images =
      Reshaped(grouped.InOrder({0, 2, 1, 3}), Between(batch * groups, window.inputs(), members));
  Tensor samples = SampleLinearly(images, positions);
  if (n.has(4)) samples = samples * WithAxis(per_element("mask", 4, 1)[0], -1);
  const Value split = Reshaped(samples, {batch, groups, elements, windows, members});
  const Tensor rows =
      Reshaped(split.InOrder({0, 3, 2, 1, 4}), {batch, windows, elements, channels});
  const Tensor filter = Reshaped(StockFilter(w), {1, elements, Extent::Of(w, 1), Extent::Of(w, 0)});
  const Tensor y = Call<"Conv2D">({WithKnownChannels(n, Cast(rows, x.dtype()), w), filter},
                                  {{"strides", Dims(4, 1)}, {"padding", "VALID"}});
  return FromChannelsLast(
      Reshaped(WithBias(y, n.optional(3)), Between(batch, outputs, Extent::Of(w, 0))));
}

Value Col2Im(const NodeCall& n) {
  const Value& x = n.value(0);
  RequireShape("input", x, Shape::OfRank(3));
  const int rank = ListLength("image_shape", n.value(1));
  Check(rank >= 1, "image_shape is empty");
  const Window window(n, ListedIn(n, 1, rank), ListedIn(n, 2, rank));
  window.RequireFit();
  const Extent elements = Multiplied(window.sizes());
  const Extent windows = Multiplied(window.outputs());
  const Extent pixels = Multiplied(window.inputs());
  const Extent channels(Call<"FloorDiv">({Extent::Of(x, 1).tensor(), elements.tensor()}));
  RequireShape("input", x,
               {kUnknownDim, (channels * elements).Or(kUnknownDim), windows.Or(kUnknownDim)});
  const Extent batch = Extent::Of(x, 0);
  const Value blocks = Reshaped(x.tensor(), {batch, channels, elements, windows});
  const Tensor places = window.Places();
  const Tensor segments = Select(IsWithin(places, pixels), places, Int(-1, DType::kInt64));
  const Value sums =
      Call<"UnsortedSegmentSum">({blocks.InOrder({3, 2, 0, 1}), segments, pixels.tensor()});
  return FromChannelsLast(
      Reshaped(sums.InOrder({1, 0, 2}), Between(batch, window.inputs(), channels)));
}

}  // namespace

CAPSTAN_ONNX_FAMILY(Convolution) {
  ops.Add("Conv(X, W, B) auto_pad dilations group kernel_shape pads strides",
          [](const NodeCall& n) { return Convolve(n, n.value(0), n.value(1), n.optional(2)); });
  ops.Add(
      "ConvTranspose(X, W, B) auto_pad dilations group kernel_shape output_padding output_shape "
      "pads strides",
      ConvTranspose);
  ops.Add(
      "DeformConv(X, W, offset, B, mask) dilations group kernel_shape offset_group pads strides",
      DeformConv);
  ops.Add("Col2Im(input, image_shape, block_shape) dilations pads strides", Col2Im);
}

}  // namespace vision

Value Convolve(const NodeCall& n, const Value& x, const Value& w, const Tensor& bias_or_absent) {
  const vision::Window window = vision::ForwardWindow(n, x, w);
  const vision::StockWindow stock(window, true);
  const Tensor image = vision::WithKnownChannels(n, ChannelsLast(x), w);
  const Tensors inputs = {stock.Raised(stock.needs_padding() ? window.Padded(image) : image),
                          vision::StockFilter(w)};
  const Tensor y = stock.is_planar() ? Call<"Conv2D">(inputs, stock.attrs())
                                     : Call<"Conv3D">(inputs, stock.attrs());
  return FromChannelsLast(stock.Lowered(vision::WithBias(y, bias_or_absent)));
}

}  // namespace capstan::onnx
