#pragma once

#include "nn/layers/built_in.h"

// What convolutions, pools and upsampling share, whatever their number of axes.

namespace capstan::nn {

// The axes between the batch and the channels.
struct Space {
  int rank;
  const char* kind;   // Of an argument that has a number for each.
  const char* axes;   // Their names, for the documentation.
  const char* holds;  // What such tensors hold.

  // `text`, with {0} for the rank, {1} for the kind, {2} for the axes and {3} for an input.
  std::string Spell(std::string_view text) const;
  Dims Sizes(const Arguments& args, std::string_view name) const;
  int64_t ChannelsOf(const Tensor& x) const;
  // Only a sequence's is heeded.
  Masks masks() const { return rank == 1 ? Masks::kHeeded : Masks::kRefused; }
};

inline constexpr Space kSpaces[] = {{1, "int", "time", "sequences"},
                                    {2, "size", "height, width", "images"},
                                    {3, "size3", "depth, height, width", "volumes"}};

// By the arguments `size`, `strides` and `padding`. The ops take a sequence as an image of one row.
struct SlidingWindow {
  SlidingWindow(const Space& space, const Arguments& args);

  // A number for each axis of what the ops take.
  Dims OverAllAxes(const Dims& sizes) const;
  Attrs attrs() const;
  Tensor AsImage(const Tensor& x) const;
  Tensor FromImage(const Tensor& image) const;

  // The length that it spans along an axis.
  int64_t Reach(int axis) const { return (size[axis] - 1) * dilation[axis] + 1; }
  // The mask of the output, for that of a sequence. Either may be absent.
  Tensor OutputMask(const Tensor& mask) const;

  const int rank;
  const Dims size;
  const Dims strides;
  const std::string& padding;
  Dims dilation;
};

void RequireNotCausal(const Arguments& args);

// An int32 scalar, which is a constant if the length of that axis is known.
Tensor ScaledLength(const Tensor& x, int axis, int64_t factor, int64_t extra = 0);

}  // namespace capstan::nn
