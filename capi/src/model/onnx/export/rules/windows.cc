#include "model/onnx/export/rule.h"

namespace capstan::onnx::exporter {
namespace {

// An op's sliding window, in ONNX's terms.
class Sliding {
 public:
  // `strides` and `dilations`, which may be empty, have an entry for each axis of the data.
  Sliding(const OpCall& c, const Dims& strides, const Dims& dilations)
      : channels_last_(IsChannelsLast(c.attr_or<std::string>("data_format", "NHWC"))),
        padding_(c.attr<std::string>("padding")),
        strides_(Spatial(strides)),
        dilations_(dilations.empty() ? Dims(strides_.size(), 1) : Spatial(dilations)) {
    Dims ends[2] = {Dims(strides.size(), 0), Dims(strides.size(), 0)};
    if (padding_ == "EXPLICIT") {
      const Dims& pairs = c.attr<Dims>("explicit_paddings");
      for (size_t i = 0; i < 2 * strides.size(); ++i) ends[i % 2][i / 2] = pairs[i];
    }
    pads_ = Spatial(ends[0], 0);
    pads_.append(Spatial(ends[1], 0));
  }

  Dims Spatial(const Dims& values, int64_t neutral = 1) const {
    if (values[0] != neutral || (channels_last_ ? values.back() : values[1]) != neutral) {
      Refuse("across the batch or the channels");
    }
    return {values.begin() + (channels_last_ ? 1 : 2), values.end() - (channels_last_ ? 1 : 0)};
  }

  Operand ToOnnx(Operand x) const {
    if (!x.shape.has_rank()) x.shape = Shape::OfRank(rank() + 2);
    if (x.rank() != rank() + 2) Refuse("with several batch axes");
    return channels_last_ ? ChannelsSecond(x) : x;
  }

  Operand FromOnnx(const Operand& y) const {
    const Operand ranked = y.WithShape(Shape::OfRank(rank() + 2));
    return channels_last_ ? ChannelsAtTheEnd(ranked) : ranked;
  }

  // `op` is Conv or a pool, and the inputs are as ONNX has them.
  Operand Slide(std::string_view op, const Operands& inputs, const Dims& kernel,
                Attrs attrs) const {
    attrs.push_back({"kernel_shape", kernel});
    attrs.push_back({"strides", strides_});
    if (const std::optional<Dims> pads = PadsFor(inputs[0].shape, kernel)) {
      attrs.push_back({"pads", *pads});
    } else {
      for (int i = 0; i < rank(); ++i) {
        // ONNX Runtime would refuse the first, and pad the second by a negative amount.
        if (dilations_[i] > 1 || strides_[i] > kernel[i] + 1) {
          Refuse("with such SAME padding of an unknown length");
        }
      }
      attrs.push_back({"auto_pad", "SAME_UPPER"});
    }
    if (op == "Conv") attrs.push_back({"dilations", dilations_});
    return FromOnnx(Emit(op, inputs, attrs));
  }

  // A convolution as a product with the input's patches, for the dtypes that Conv lacks.
  Operand MultiplyPatches(const Operand& x, const Operand& filter, int64_t groups) const {
    const Dims kernel = filter.shape.Slice(2).dims();
    const int64_t taps = Shape(kernel).NumElements();
    const std::optional<Dims> pads = PadsFor(x.shape, kernel);
    if (!pads || taps < 1 || taps > kMostTaps) Refuse(fmt::format("of {}", x.dtype));
    const auto amounts = [&](int first) {
      return Listed(
          {Indices({0, 0}), Indices({pads->begin() + first, pads->begin() + first + rank()})});
    };
    const Operand padded = Padded(x, amounts(0), amounts(rank()));
    const Dims all_axes = AxesUpTo(rank() + 2);
    Operands parts;
    for (int64_t tap = 0; tap < taps; ++tap) {
      Dims starts;
      Dims ends;
      for (int i = 0; i < rank(); ++i) {
        starts.push_back(tap / StridesOf(kernel)[i] % kernel[i] * dilations_[i]);
        const int64_t unseen = Reach(kernel, i) - 1 - starts[i];
        ends.push_back(unseen > 0 ? -unseen : INT64_MAX);
      }
      const Operand seen = Sliced(padded, {all_axes.begin() + 2, all_axes.end()}, Indices(starts),
                                  Indices(ends), strides_);
      parts.push_back(Unsqueezed(ChannelsAtTheEnd(seen), -1));
    }
    const Operand patches = Joined(parts, -1);
    const int64_t depth = filter.dim(1) * taps;
    const Operand rows = Reshaped(patches, {kUnknownDim, groups, depth}).Transposed({1, 0, 2});
    const Operand columns =
        Reshaped(filter, {groups, filter.dim(0) / groups, depth}).Transposed({0, 2, 1});
    return FromOnnx(ChannelsSecond(
        ReshapedTo(MatrixProduct(rows, columns).Transposed({1, 0, 2}),
                   Listed({LengthsOf(patches, 0, rank() + 1), Index(filter.dim(0))}))));
  }

  // The gradient of a convolution whose input has these lengths and this shape.
  Operand Spread(const Operand& x, const Operand& filter, int64_t groups, const Operand& lengths,
                 const Shape& shape) const {
    const Dims kernel = filter.shape.Slice(2).dims();
    const Shape wanted = ToOnnx({"", x.dtype, shape}).shape;
    Attrs attrs = {{"kernel_shape", kernel},
                   {"strides", strides_},
                   {"dilations", dilations_},
                   {"group", groups}};
    std::optional<Dims> pads = PadsFor(wanted, kernel);
    if (pads && wanted.Slice(2).IsFullyKnown() && x.shape.Slice(2).IsFullyKnown()) {
      Dims extra;
      for (int i = 0; i < rank(); ++i) {
        const int64_t beyond =
            (x.dim(i + 2) - 1) * strides_[i] + Reach(kernel, i) - (*pads)[i] - wanted[i + 2];
        (*pads)[rank() + i] = std::max<int64_t>(beyond, 0);
        extra.push_back(std::max<int64_t>(-beyond, 0));
      }
      attrs.push_back({"pads", *pads});
      attrs.push_back({"output_padding", extra});
      return FromOnnx(Emit("ConvTranspose", {x, filter}, attrs));
    }
    const Operand full =
        Emit("ConvTranspose", {x, filter}, attrs).WithShape(Shape::OfRank(rank() + 2));
    // The lengths may be the spatial ones alone.
    const int before_space = channels_last_ ? 1 : 2;
    const int first = lengths.shape[0] == rank() ? 0 : before_space;
    const Operand surplus =
        LengthsOf(full, 2) - Sliced(AsInt64(lengths), {0}, Index(first), Index(first + rank()));
    const Operand before = padding_ == "SAME" ? AtLeast(surplus, 0) / Index(2)
                                              : Indices({pads_.begin(), pads_.begin() + rank()});
    const Operand none = Indices({0, 0});
    return FromOnnx(Padded(full, Listed({none, before * -1}), Listed({none, before - surplus})));
  }

 private:
  static constexpr int64_t kMostTaps = 1024;

  static bool IsChannelsLast(const std::string& format) {
    return format.ends_with("C") || format == "CHANNELS_LAST";
  }

  int rank() const { return static_cast<int>(strides_.size()); }
  int64_t Reach(const Dims& kernel, int i) const { return (kernel[i] - 1) * dilations_[i] + 1; }

  // Nothing if they depend on a length that is unknown.
  std::optional<Dims> PadsFor(const Shape& input, const Dims& kernel) const {
    Dims pads = pads_;
    for (int i = 0; padding_ == "SAME" && i < rank(); ++i) {
      const int64_t length = input[i + 2];
      if (length < 0 && strides_[i] > 1 && kernel[i] > 1) return std::nullopt;
      const int64_t last = length <= 0 ? 1 : (length - 1) % strides_[i] + 1;
      const int64_t total = std::max<int64_t>(Reach(kernel, i) - last, 0);
      pads[i] = total / 2;
      pads[rank() + i] = total - total / 2;
    }
    return pads;
  }

  bool channels_last_;
  std::string padding_;
  Dims strides_;
  Dims dilations_;
  Dims pads_;
};

Sliding SlidingOfConvolution(const OpCall& c) {
  return {c, c.attr<Dims>("strides"), c.attr<Dims>("dilations")};
}

// From [space..., inputs, outputs] to [outputs, inputs, space...].
Operand FilterOf(const OpCall& c) {
  Operand filter = c[1];
  if (filter.shape.NumElements() <= 0) Refuse("with a filter that is empty or of unknown size");
  if (c.op.name().starts_with("Depthwise")) {
    filter = Reshaped(filter, {filter.dim(0), filter.dim(1), 1, filter.dim(2) * filter.dim(3)});
  }
  Dims axes = {filter.rank() - 1, filter.rank() - 2};
  axes.append(AxesUpTo(filter.rank() - 2));
  return filter.Transposed(axes);
}

// With unknown channels, ONNX Runtime checks that there is one group.
int64_t GroupsOf(const OpCall& c, int64_t channels) {
  if (c.op.name().starts_with("Depthwise")) return c[1].dim(2);
  return channels > 0 && c[1].dim(-2) > 0 ? channels / c[1].dim(-2) : 1;
}

Operand Convolve(const OpCall& c) {
  const Sliding sliding = SlidingOfConvolution(c);
  const Operand x = sliding.ToOnnx(c[0]);
  const Operand filter = FilterOf(c);
  const int64_t groups = GroupsOf(c, x.dim(1));
  if (x.dtype == DType::kFloat64 || kInteger.Contains(x.dtype))
    return sliding.MultiplyPatches(x, filter, groups);
  return sliding.Slide("Conv", {x, filter}, filter.shape.Slice(2).dims(), {{"group", groups}});
}

Operand ConvolveBack(const OpCall& c) {
  const Sliding sliding = SlidingOfConvolution(c);
  const Shape& shape = c.results[0].shape;
  const int64_t groups = GroupsOf(c, sliding.ToOnnx({"", c[2].dtype, shape}).dim(1));
  return sliding.Spread(sliding.ToOnnx(c[2]), FilterOf(c), groups, c[0], shape);
}

Operand Pool(const OpCall& c, std::string_view op, const Dims& sizes, const Dims& strides) {
  const Sliding sliding(c, strides, {});
  return sliding.Slide(op, {sliding.ToOnnx(c[0])}, sliding.Spatial(sizes), {});
}

auto Pooling(std::string_view op) {
  return
      [op](const OpCall& c) { return Pool(c, op, c.attr<Dims>("ksize"), c.attr<Dims>("strides")); };
}

// A window whose size is known only at run time, as a global pool's may be, is gathered.
Operand PoolByInputs(const OpCall& c) {
  if ((c[1].constant && c[2].constant) || c.attr<std::string>("padding") != "VALID") {
    return Pool(c, "MaxPool", c.Ints(1), c.Ints(2));
  }
  const bool is_last = c.attr<std::string>("data_format") == "NHWC";
  Operand x = is_last ? ChannelsSecond(c[0]) : c[0];
  for (const int axis : {2, 3}) {
    const Operand size = AsInt64(ElementOf(c[1], is_last ? axis - 1 : axis));
    const Operand stride = AsInt64(ElementOf(c[2], is_last ? axis - 1 : axis));
    const Operand starts = CountedTo((LengthOf(x, axis) - size) / stride + 1) * stride;
    const Operand windows =
        Emit("Gather", {x, Unsqueezed(starts, 1) + CountedTo(size)}, {{"axis", axis}});
    x = Reduced("ReduceMax", windows.WithShape(Shape::OfRank(5)), {axis + 1}, false);
  }
  return is_last ? ChannelsAtTheEnd(x) : x;
}

Operand ResizeLinearly(const OpCall& c) {
  const Operand x = ChannelsSecond(CastTo(c[0], DType::kFloat32));
  const char* mapping = c.attr<bool>("align_corners")        ? "align_corners"
                        : c.attr<bool>("half_pixel_centers") ? "half_pixel"
                                                             : "asymmetric";
  const Operand y = Emit("Resize", {x, {}, {}, Listed({LengthsOf(x, 0, 2), c[1]})},
                         {{"mode", "linear"}, {"coordinate_transformation_mode", mapping}});
  return ChannelsAtTheEnd(y.WithShape(Shape::OfRank(4)));
}

// Resize would break ties otherwise, so the places are computed as the stock kernel does.
Operand ResizeToNearest(const OpCall& c) {
  const auto real = [](const Operand& x) { return CastTo(x, DType::kFloat32); };
  const bool aligns = c.attr<bool>("align_corners");
  Operand x = c[0];
  for (const int axis : {1, 2}) {
    const Operand from = LengthOf(c[0], axis);
    const Operand to = AsInt64(ElementOf(c[1], axis - 1));
    const Operand scale =
        aligns ? real(from - 1) / real(AtLeast(to - 1, 1)) : real(from) / real(to);
    const Operand place =
        (real(CountedTo(to)) + (c.attr<bool>("half_pixel_centers") ? 0.5 : 0)) * scale;
    const Operand nearest = Smaller(AsInt64(aligns ? place + 0.5 : place), from - 1);
    x = Emit("Gather", {x.Stored(), nearest}, {{"axis", x.StoredAxis(axis)}})
            .WithShape(Shape::OfRank(4))
            .Transposed(x.order);
  }
  return x;
}

Operand MoveBlocks(const OpCall& c) {
  const bool is_last = c.attr<std::string>("data_format") == "NHWC";
  const Operand y = Emit(c.op.name(), {is_last ? ChannelsSecond(c[0]) : c[0]},
                         {{"blocksize", c.attr("block_size")}});
  return is_last ? ChannelsAtTheEnd(y.WithShape(Shape::OfRank(4))) : y;
}

}  // namespace

CAPSTAN_EXPORT_RULES(Window) {
  rules.Add("Conv Conv2D Conv3D DepthwiseConv2dNative", Convolve);
  rules.Add("Conv2DBackpropInput Conv3DBackpropInputV2 DepthwiseConv2dNativeBackpropInput",
            ConvolveBack);
  rules.Add("MaxPool MaxPool3D", Pooling("MaxPool"));
  rules.Add("AvgPool AvgPool3D", Pooling("AveragePool"));
  rules.Add("MaxPoolV2", PoolByInputs);
  rules.Add("ResizeBilinear", ResizeLinearly);
  rules.Add("ResizeNearestNeighbor", ResizeToNearest);
  rules.Add("DepthToSpace SpaceToDepth", MoveBlocks);
}

}  // namespace capstan::onnx::exporter
