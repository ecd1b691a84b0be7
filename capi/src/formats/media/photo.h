#pragma once

#include <string>
#include <string_view>

#include "core/tensor.h"

// Image files as a viewer shows them, where images.h gives TensorFlow's pixels: upright, with
// their palettes, on white where they are clear, and refused if they are damaged.

namespace capstan {

struct PhotoOptions {
  // Fails unless they make sense.
  void Validate() const;

  int64_t height = 0;  // With the width, 0 is the image's own.
  int64_t width = 0;
  int channels = 3;    // Or 1.
  bool crops = false;  // Whether to cut out the middle, where it would otherwise be stretched.
};

// Both give float32[height, width, channels], from 0 to 255. Errors of the second name the file.
Tensor DecodePhoto(std::string_view file, const PhotoOptions& options);
Tensor ReadPhoto(const std::string& path, const PhotoOptions& options);

}  // namespace capstan
