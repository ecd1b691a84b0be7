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
  DType dtype;  // Of what is read.
  int64_t batch;
  int64_t channels;
  int64_t source_height;
  int64_t source_width;
  int64_t resized_height;
  int64_t resized_width;
};

// Reads any plain dtype. The nearest pixel keeps it, and the others write float32.
void ResizeImages(const Resize& resize, const void* source, void* resized);
// The transpose of that linear map: each resized pixel is shared out to those that it came from.
// It reads and writes float32 or float64.
void ResizeImagesBackward(const Resize& resize, const void* resized, void* source);

}  // namespace capstan::cpu
