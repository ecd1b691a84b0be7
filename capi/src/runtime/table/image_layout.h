#pragma once

#include "cpu/conv/window.h"
#include "cpu/nn/channels.h"
#include "runtime/table/op_context.h"

// Where an op's channels lie, and how its window slides over the other axes.

namespace capstan {

// Whether the op has a data_format, and it puts the channels right after the batch.
bool ChannelsComeFirst(const Op& op);

// A concrete tensor that is not empty, as the op's data_format divides it.
cpu::Channels ChannelsOf(const Op& op, const Tensor& tensor);

// Batch, spatial axes and channels, in the order of the op's data_format.
class ImageLayout {
 public:
  ImageLayout(const Op& op, int spatial_rank);

  int rank() const { return spatial_rank_ + 2; }
  int spatial_rank() const { return spatial_rank_; }
  int channel_axis() const { return channels_first_ ? 1 : rank() - 1; }
  int spatial_axis(int i) const { return i + (channels_first_ ? 2 : 1); }

  // Checks that `values`, called `name`, has a positive entry for each axis.
  void CheckSizes(const char* name, const Dims& values) const;
  // The same, with 1 for the batch and the channels.
  void CheckSpatialSizes(const char* name, const Dims& values) const;
  Dims Spatial(const Dims& values) const;

  // Applies the op's padding. `sizes` is spatial; `strides` and `dilations`, which may be null,
  // are as the attrs give them. What depends on an unknown dimension is unknown.
  cpu::Window Slide(const Shape& input, const Dims& sizes, const Dims& strides,
                    const Dims* dilations) const;
  Shape OutputShape(const cpu::Window& window, int64_t channels) const;

  // For kernels, which compute with the channels last.
  Tensor ToChannelsLast(const Tensor& tensor) const;
  Tensor AllocateChannelsLast(const KernelContext& c, int output) const;
  Tensor FromChannelsLast(Tensor tensor) const;

 private:
  Dims ExplicitPaddings() const;
  Dims ChannelsLastOrder() const;

  const Op& op_;
  int spatial_rank_;
  bool channels_first_;
};

// The shape that input i lists, which must have `rank` dimensions.
Shape ListedShape(const ShapeContext& c, int i, int rank);

// Fails unless input i can have the shape `expected`.
void ExpectShape(const ShapeContext& c, int i, const Shape& expected);

}  // namespace capstan
