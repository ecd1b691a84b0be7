#include "runtime/table/image_layout.h"

#include <algorithm>

#include "runtime/call.h"
#include "runtime/frame.h"

namespace capstan {
namespace {

Tensor Transposed(const Tensor& tensor, const Dims& order) {
  const FrameScope unrecorded(EmptyFrame());
  return Call<"Transpose">({tensor, Ints(order)});
}

}  // namespace

bool ChannelsComeFirst(const Op& op) {
  const int index = op.def().IndexOf("data_format");
  return index >= 0 && op.attr_at(index).get<std::string>()[1] == 'C';
}

cpu::Channels ChannelsOf(const Op& op, const Tensor& tensor) {
  if (!ChannelsComeFirst(op)) {
    return {tensor.dtype(), tensor.size() / tensor.dim(-1), tensor.dim(-1), 1};
  }
  return {tensor.dtype(), tensor.dim(0), tensor.dim(1),
          tensor.size() / (tensor.dim(0) * tensor.dim(1))};
}

ImageLayout::ImageLayout(const Op& op, int spatial_rank)
    : op_(op), spatial_rank_(spatial_rank), channels_first_(ChannelsComeFirst(op)) {
  if (channels_first_ && op.attr<std::string>("data_format") == "NCHW_VECT_C") {
    Fail(Code::kUnimplemented, "data_format NCHW_VECT_C is for quantized types, which we lack");
  }
}

void ImageLayout::CheckSizes(const char* name, const Dims& values) const {
  Check(std::ssize(values) == rank(), "{} must have {} entries, got {}", name, rank(), values);
  Check(std::ranges::all_of(values, [](int64_t n) { return n >= 1 && n <= INT32_MAX; }),
        "{} must be positive 32-bit integers, got {}", name, values);
}

void ImageLayout::CheckSpatialSizes(const char* name, const Dims& values) const {
  CheckSizes(name, values);
  Check(values[0] == 1 && values[channel_axis()] == 1,
        "{} must be 1 for the batch and the channels, got {}", name, values);
}

Dims ImageLayout::Spatial(const Dims& values) const {
  return {values.begin() + spatial_axis(0), values.begin() + spatial_axis(spatial_rank_)};
}

Dims ImageLayout::ExplicitPaddings() const {
  const int index = op_.def().IndexOf("explicit_paddings");
  Dims pads = index < 0 ? Dims() : op_.attr_at(index).get<Dims>();
  if (op_.attr<std::string>("padding") != "EXPLICIT") {
    Check(pads.empty(), "explicit_paddings must be empty unless padding is EXPLICIT, got {}", pads);
    return Dims(size_t{2} * rank(), 0);
  }
  Check(pads.size() == size_t{2} * rank(), "explicit_paddings must have {} entries, got {}",
        2 * rank(), pads);
  Check(std::ranges::all_of(pads, [](int64_t n) { return n >= 0 && n <= INT32_MAX; }),
        "explicit_paddings must be 32-bit integers and not negative, got {}", pads);
  const size_t channels = size_t{2} * channel_axis();
  Check(pads[0] + pads[1] + pads[channels] + pads[channels + 1] == 0,
        "explicit_paddings must be 0 for the batch and the channels, got {}", pads);
  return pads;
}

cpu::Window ImageLayout::Slide(const Shape& input, const Dims& sizes, const Dims& strides,
                               const Dims* dilations) const {
  const Dims pads = ExplicitPaddings();
  const bool same = op_.attr<std::string>("padding") == "SAME";
  cpu::Window window = {.batch = input[0]};
  for (int i = 0; i < spatial_rank_; ++i) {
    const size_t at = spatial_axis(i);
    cpu::WindowAxis& axis = window.axes[3 - spatial_rank_ + i];
    axis = {.input = input[spatial_axis(i)],
            .output = kUnknownDim,
            .size = sizes[i],
            .stride = strides[at],
            .dilation = dilations ? (*dilations)[at] : 1,
            .before = pads[2 * at]};
    Check(axis.size != 0, "the window must not be empty, got {}", sizes);
    if (axis.input < 0) continue;
    if (same) axis.output = CheckedAdd(axis.input, axis.stride - 1) / axis.stride;
    if (axis.size < 0) continue;
    const int64_t reach = CheckedAdd(CheckedMultiply(axis.size - 1, axis.dilation), 1);
    if (same) {
      const int64_t covered = CheckedAdd((axis.output - 1) * axis.stride, reach);
      axis.before = std::max<int64_t>(covered - axis.input, 0) / 2;
      continue;
    }
    const int64_t padded = CheckedAdd(axis.input, pads[2 * at] + pads[2 * at + 1]);
    axis.output = CheckedAdd(padded - reach, axis.stride) / axis.stride;
    Check(axis.output >= 0, "a window that spans {} does not fit axis {} of an input of shape {}",
          reach, at, input);
  }
  return window;
}

Shape ImageLayout::OutputShape(const cpu::Window& window, int64_t channels) const {
  Dims dims(rank(), window.batch);
  dims[channel_axis()] = channels;
  for (int i = 0; i < spatial_rank_; ++i) {
    dims[spatial_axis(i)] = window.axes[3 - spatial_rank_ + i].output;
  }
  return dims;
}

Dims ImageLayout::ChannelsLastOrder() const {
  Dims order = {0};
  for (int i = 0; i < spatial_rank_; ++i) order.push_back(spatial_axis(i));
  order.push_back(channel_axis());
  return order;
}

Tensor ImageLayout::ToChannelsLast(const Tensor& tensor) const {
  return channels_first_ ? Transposed(tensor, ChannelsLastOrder()) : tensor;
}

Tensor ImageLayout::AllocateChannelsLast(const KernelContext& c, int output) const {
  Dims dims = ChannelsLastOrder();
  for (int64_t& dim : dims) dim = c.output_shape(output)[dim];
  return Tensor::Allocate(c.output_dtype(output), dims);
}

Tensor ImageLayout::FromChannelsLast(Tensor tensor) const {
  if (!channels_first_) return tensor;
  Dims order = {0, rank() - 1};
  for (int i = 1; i <= spatial_rank_; ++i) order.push_back(i);
  return Transposed(tensor, order);
}

Shape ListedShape(const ShapeContext& c, int i, int rank) {
  Shape shape = c.ShapeFrom(i);
  if (!shape.has_rank()) return Shape::OfRank(rank);
  if (shape.rank() != rank) {
    Fail(Code::kInvalidArgument, "{} must list {} dimensions, got {}", c.input_name(i), rank,
         shape);
  }
  return shape;
}

void ExpectShape(const ShapeContext& c, int i, const Shape& expected) {
  if (!c.shape(i).IsCompatibleWith(expected)) {
    Fail(Code::kInvalidArgument, "{} must have shape {}, got {}", c.input_name(i), expected,
         c.input(i));
  }
}

}  // namespace capstan
