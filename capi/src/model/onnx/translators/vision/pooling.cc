#include "model/onnx/translators/vision/pooling.h"

#include <algorithm>
#include <cmath>

#include "model/onnx/translator.h"
#include "model/onnx/translators/vision/support.h"
#include "model/onnx/translators/vision/window.h"

namespace capstan::onnx {
namespace vision {
namespace {

Extents KernelShape(const NodeCall& n, const Value& x) {
  Check(!n.ints_attr("kernel_shape").empty(), "the attribute 'kernel_shape' is missing");
  const Dims sizes = SizesAttr(n, "kernel_shape", SpatialRank(x), 1);
  return {sizes.begin(), sizes.end()};
}

// With the padding that the node states.
Window StatedWindow(const NodeCall& n, const Value& x) {
  Window window(n, ExtentsOf(x, 2), KernelShape(n, x));
  window.ApplyAutoPad();
  for (const WindowAxis& axis : window.axes) {
    Check(!(axis.reach() - axis.before).IsBelow(1) && !(axis.reach() - axis.after).IsBelow(1),
          "pads must be smaller than the window: pads is {}, kernel_shape is {}",
          n.ints_attr("pads"), n.ints_attr("kernel_shape"));
  }
  return window;
}

// ceil_mode is more padding at the end: enough for a partial window, if that starts in the input.
Window PoolWindow(const NodeCall& n, Window window) {
  if (n.flag("ceil_mode") && window.auto_pad == AutoPad::kNone) {
    for (WindowAxis& axis : window.axes) {
      const Extent stated = axis.after;
      const Extent room = axis.reach() - 1 - stated;
      axis.after = stated + (room.IsBelow(axis.stride) ? room : axis.stride - 1);
      if (!axis.input.is_known()) continue;
      const Extent used = (axis.output() - 1) * axis.stride + axis.reach() - axis.before;
      axis.after = stated + (used - axis.input - stated).AtLeast(0);
      if (axis.output().IsBelow(1)) axis.after = stated;
    }
  }
  window.RequireFit();
  return window;
}

bool SuitsStockPools(const Window& window) { return window.rank() <= 3 && !window.IsDilated(); }

template <OpName kPlanar, OpName kVolumetric>
Tensor StockPool(const Window& window, const StockWindow& stock, const Tensor& x) {
  Attrs attrs = stock.attrs();
  attrs.push_back({"ksize", NumbersIn(stock.Spread(window.sizes())).value_or(Dims())});
  return stock.Lowered(stock.is_planar() ? Call<kPlanar>({stock.Raised(x)}, attrs)
                                         : Call<kVolumetric>({x}, attrs));
}

Tensor AsPooled(const Tensor& y, const Window& window) {
  return Reshaped(y, Between(Extent::Of(y, 0), window.outputs(), Extent::Of(y, -1)));
}

// Padding counts, as zeros.
Tensor WindowMeans(const Tensor& x, const Window& window) {
  if (!SuitsStockPools(window)) {
    const Tensor windows = Take(PixelsAndFill(x, ScalarLike(0, x)), window.Places(), 1);
    return AsPooled(Call<"Mean">({windows, Int(2)}), window);
  }
  Window inside = window;
  for (WindowAxis& axis : inside.axes) axis.before = axis.after = 0;
  return StockPool<"AvgPool", "AvgPool3D">(inside, StockWindow(inside, false), window.Padded(x));
}

Tensor Lowest(DType dtype) {
  if (kFloating.Contains(dtype)) return Scalar(-HUGE_VAL, dtype);
  Check(dtype == DType::kInt8 || dtype == DType::kUInt8,
        "X must be floating, int8 or uint8, got {}", dtype);
  return Scalar(dtype == DType::kInt8 ? INT8_MIN : 0, dtype);
}

// Renumbers row-major pixels so that the first axis runs fastest.
Tensor ColumnMajor(Tensor pixel, const Window& window) {
  Tensor turned = Int(0, DType::kInt64);
  for (int i = window.rank(); i-- > 0;) {
    const Tensor length = window.axes[i].input.tensor();
    turned = turned * length + Call<"FloorMod">({pixel, length});
    pixel = Call<"FloorDiv">({pixel, length});
  }
  return turned;
}

// For any window. The first of equal elements wins, and takes the whole gradient.
Values MaxPoolByPlaces(const NodeCall& n, const Tensor& x, const Window& window) {
  const Extent count = Multiplied(window.inputs());
  const Extent channels = Extent::Of(x, -1);
  const Tensor pixels = PixelsAndFill(x, Lowest(x.dtype()));
  // Padding must not win a tie, so the window's first pixel takes its place.
  Tensor places = window.Places();
  places = Select(Call<"Less">({places, count.tensor()}), places,
                  Call<"Min">({places, Int(1)}, {{"keep_dims", true}}));
  const Tensor chosen = Call<"ArgMax">({Take(Call<"StopGradient">({pixels}), places, 1), Int(2)});
  const Tensor first = CountUp(Extent::Of(places, 0)) * Extent::Of(places, 1).tensor();
  const Tensor winner = Take(Reshape(places, Dims{-1}), chosen + WithAxis(first, 1));
  const Tensor image = WithAxis(WithAxis(CountUp(Extent::Of(x, 0)), 1), 1);
  const Tensor channel = CountUp(channels);
  const Tensor element = (image * (count + 1).tensor() + winner) * channels.tensor() + channel;
  Values outputs = {FromChannelsLast(AsPooled(Take(Reshape(pixels, Dims{-1}), element), window))};
  if (!n.wants(1)) return outputs;
  const Tensor index = (image * channels.tensor() + channel) * count.tensor() +
                       (n.flag("storage_order") ? ColumnMajor(winner, window) : winner);
  outputs.push_back(FromChannelsLast(AsPooled(index, window)));
  return outputs;
}

Values MaxPool(const NodeCall& n) {
  const Window window = PoolWindow(n, StatedWindow(n, n.value(0)));
  const Tensor x = ChannelsLast(n.value(0));
  if (n.wants(1) || !SuitsStockPools(window)) return MaxPoolByPlaces(n, x, window);
  const StockWindow stock(window, true);
  const Tensor padded = stock.needs_padding() ? window.Padded(x, Lowest(x.dtype())) : x;
  return {FromChannelsLast(StockPool<"MaxPool", "MaxPool3D">(window, stock, padded))};
}

Value LpPool(const NodeCall& n) {
  const Window window = PoolWindow(n, StatedWindow(n, n.value(0)));
  const int64_t p = n.int_attr("p", 2);
  const Tensor powers = AbsolutePower(InWorkingType(ChannelsLast(n.value(0))), p);
  const Tensor sums =
      WindowMeans(powers, window) * Multiplied(window.sizes()).tensor(powers.dtype());
  return FromChannelsLast(Cast(Root(sums, p), n.value(0).dtype()));
}

// A pool and not Max, which would share the gradient among equal elements.
Value GlobalMaxPool(const NodeCall& n) {
  const Value& x = n.value(0);
  const Extents ones(SpatialRank(x), 1);
  const Extent batch = Extent::Of(x, 0);
  const Extent channels = Extent::Of(x, 1);
  const Extent count = Multiplied(ExtentsOf(x, 2));
  const Tensor row = Reshaped(ChannelsLast(x), {batch, 1, count, channels});
  const Extents sizes = {1, 1, count, 1};
  const Dims strides(4, 1);
  Tensor y;
  if (const std::optional<Dims> known = NumbersIn(sizes)) {
    y = Call<"MaxPool">({row}, {{"ksize", *known}, {"strides", strides}, {"padding", "VALID"}});
  } else {
    y = Call<"MaxPoolV2">({row, Packed(sizes, DType::kInt32), Ints(strides)},
                          {{"padding", "VALID"}});
  }
  return FromChannelsLast(Reshaped(y, Between(batch, ones, channels)));
}

Value GlobalLpPool(const NodeCall& n) {
  const Value& x = n.value(0);
  SpatialRank(x);
  const int64_t p = n.int_attr("p", 2);
  const Tensor sums = Sum(AbsolutePower(InWorkingType(x.stored()), p), StoredAxesFrom(x, 2), true);
  return x.WithStored(Cast(Root(sums, p), x.dtype()));
}

// The indices count through the result, as PyTorch and ONNX Runtime have it.
Tensor MaxUnpool(const NodeCall& n) {
  const Value& x = n.value(0);
  RequireShape("I", n.value(1), x.shape());
  Extents shape = {Extent::Of(x, 0), Extent::Of(x, 1)};
  for (const WindowAxis& axis : Window(n, ExtentsOf(x, 2), KernelShape(n, x)).axes) {
    shape.push_back((axis.input - 1) * axis.stride + axis.size - axis.before - axis.after);
  }
  if (n.has(2)) shape = ListedIn(n, 2, x.rank());
  const Tensor zeros = Call<"Fill">({Packed(shape), Scalar(0, x.dtype())});
  const Tensor flat = Call<"TensorScatterUpdate">(
      {Reshape(zeros, Dims{-1}), Reshape(n.input(1), Dims{-1, 1}), Reshape(x.tensor(), Dims{-1})});
  return Reshaped(flat, shape);
}

}  // namespace

CAPSTAN_ONNX_FAMILY(Pooling) {
  const std::string window = " auto_pad ceil_mode dilations kernel_shape pads strides";
  ops.Add("MaxPool(X) storage_order" + window, MaxPool);
  ops.Add("AveragePool(X) count_include_pad" + window,
          [](const NodeCall& n) { return PoolAverages(n, n.value(0)); });
  ops.Add("LpPool(X) p" + window, LpPool);
  ops.Add("GlobalMaxPool(X)", GlobalMaxPool);
  ops.Add("GlobalAveragePool(X)", [](const NodeCall& n) { return AverageOverSpace(n.value(0)); });
  ops.Add("GlobalLpPool(X) p", GlobalLpPool);
  ops.Add("MaxUnpool(X, I, output_shape) kernel_shape pads strides", MaxUnpool);
}

}  // namespace vision

Value PoolAverages(const NodeCall& n, const Value& x) {
  using vision::Window;
  const Window stated = vision::StatedWindow(n, x);
  const Window window = vision::PoolWindow(n, stated);
  const Tensor image = ChannelsLast(x);
  // What is padding here does not count towards a mean. That of ceil_mode never does.
  Window counted = window;
  if (n.flag("count_include_pad")) {
    for (int i = 0; i < window.rank(); ++i) {
      vision::WindowAxis& axis = counted.axes[i];
      axis.input = axis.before + axis.input + stated.axes[i].after;
      axis.before = 0;
      axis.after =
          window.auto_pad == vision::AutoPad::kNone ? axis.after - stated.axes[i].after : 0;
    }
  } else if (vision::SuitsStockPools(window) && window.IsSame()) {
    return FromChannelsLast(vision::StockPool<"AvgPool", "AvgPool3D">(
        window, vision::StockWindow(window, false), image));
  }
  const Tensor means = vision::WindowMeans(image, window);
  if (!counted.IsPadded()) return FromChannelsLast(means);
  const Tensor ones =
      Call<"Fill">({Packed(vision::Between(1, counted.inputs(), 1)), ScalarLike(1, image)});
  return FromChannelsLast(means / vision::WindowMeans(ones, counted));
}

Value AverageOverSpace(const Value& x) {
  vision::SpatialRank(x);
  return x.WithStored(
      Call<"Mean">({x.stored(), vision::StoredAxesFrom(x, 2)}, {{"keep_dims", true}}));
}

}  // namespace capstan::onnx
