#include "model/onnx/translators/vision/convolution.h"

#include <algorithm>

#include "model/onnx/translator.h"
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
  return {n, LengthsOf(x, 2), LengthsOf(w, 2)};
}

int64_t GroupCount(const NodeCall& n, const Value& w) {
  const int64_t groups = n.int_attr("group", 1);
  Check(groups >= 1 && (w.dim(0) < 0 || w.dim(0) % groups == 0),
        "group must divide the first axis of W: group is {}, W is {}", groups, w.shape());
  return groups;
}

// From [outputs, a group's inputs, space...] to [space..., a group's inputs, outputs]. The stock
// ops tell the groups from that shape, and pick the depthwise kernel themselves.
Tensor StockFilter(const Value& w) {
  Dims order;
  for (int axis = 2; axis < w.rank(); ++axis) order.push_back(axis);
  order.append(Dims{1, 0});
  const Tensor filter = w.InOrder(order);
  return w.rank() == 3 ? WithAxis(filter, 0) : filter;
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
    const Length covered = (axis.input - 1) * axis.stride + axis.reach();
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
    return axis.before.known() && axis.after.known() && !axis.after.IsBelow(1 - axis.stride);
  });
}

Value ConvTranspose(const NodeCall& n) {
  const Value& x = n.value(0);
  const Value& w = n.value(1);
  Window window = FilterWindow(n, x, w);
  const Length channels = Length::Of(w, 1) * GroupCount(n, w);
  Check(DimsAgree(x.dim(1), w.dim(0)), "channels differ: X is {}, W is {}", x.shape(), w.shape());
  Reverse(n, window);
  const Length batch = Length::Of(x, 0);
  const auto spread = [&](const StockWindow& stock, const Lengths& space) {
    const Tensors inputs = {Listed(stock.Spread(space, batch, channels), DType::kInt32),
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
  Lengths begin;
  for (int i = 0; i < window.rank(); ++i) {
    const WindowAxis& axis = window.axes[i];
    whole.axes[i].input = axis.before + axis.input + axis.after;
    whole.axes[i].before = whole.axes[i].after = overrun.axes[i].before = 0;
    overrun.axes[i].after = (Length(0) - axis.after).AtLeast(0);
    begin.push_back(axis.before);
  }
  const Tensor y = Call<"Slice">({overrun.Padded(spread(StockWindow(whole, true), whole.inputs())),
                                  Listed(Between(0, begin, 0)),
                                  Listed(Between(batch, window.inputs(), channels))});
  return FromChannelsLast(WithBias(y, n.optional(2)));
}

}  // namespace

CAPSTAN_ONNX_FAMILY(Convolution) {
  ops.Add("Conv(X, W, B) auto_pad dilations group kernel_shape pads strides",
          [](const NodeCall& n) { return Convolve(n, n.value(0), n.value(1), n.optional(2)); });
  ops.Add(
      "ConvTranspose(X, W, B) auto_pad dilations group kernel_shape output_padding output_shape "
      "pads strides",
      ConvTranspose);
}

}  // namespace vision

Value Convolve(const NodeCall& n, const Value& x, const Value& w, const Tensor& bias_or_absent) {
  vision::Window window = vision::FilterWindow(n, x, w);
  const int64_t groups = vision::GroupCount(n, w);
  Check(w.dim(1) < 0 || DimsAgree(x.dim(1), CheckedMultiply(w.dim(1), groups)),
        "channels differ: X is {}, W is {}, group is {}", x.shape(), w.shape(), groups);
  window.ApplyAutoPad();
  window.RequireFit();
  const vision::StockWindow stock(window, true);
  const Tensor image = ChannelsLast(x);
  const Tensors inputs = {stock.Raised(stock.needs_padding() ? window.Padded(image) : image),
                          vision::StockFilter(w)};
  const Tensor y = stock.is_planar() ? Call<"Conv2D">(inputs, stock.attrs())
                                     : Call<"Conv3D">(inputs, stock.attrs());
  return FromChannelsLast(stock.Lowered(vision::WithBias(y, bias_or_absent)));
}

}  // namespace capstan::onnx
