#pragma once

#include <cstdint>

#include "core/dtype.h"

namespace capstan::cpu {

enum class Interpolation : uint8_t { kNearest, kLinear, kCubic };

// Where pixels lie. With neither flag, the top left corners of the first pixels coincide.
struct PixelGrid {
  bool align_corners;
  bool half_pixel_centers;
};

// Between channels-last images, none of them empty.
struct Resize {
  Interpolation interpolation;
  PixelGrid grid;
  DType dtype;  // float32 or float64, but any plain one to resize by the nearest pixel.
  int64_t batch;
  int64_t channels;
  int64_t source_height;
  int64_t source_width;
  int64_t resized_height;
  int64_t resized_width;
};

void ResizeImages(const Resize& resize, const void* source, void* resized);
// The transpose of that linear map: each resized pixel is shared out to those that it came from.
void ResizeImagesBackward(const Resize& resize, const void* resized, void* source);

}  // namespace capstan::cpu
