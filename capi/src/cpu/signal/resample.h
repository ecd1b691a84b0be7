#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "core/dtype.h"

// Resizing in which a new pixel blends any number of the source's.

namespace capstan::cpu {

struct Filter {
  std::string_view name;
  float radius;
  float (*weight)(float distance);
};

// One of TensorFlow's, in either case. Fails for any other name.
const Filter& FilterNamed(std::string_view name);

// The source pixels, along one axis, that each new pixel blends.
struct Sampling {
  struct Span {
    int64_t first_pixel;
    int64_t first_weight;
    int64_t count;
  };

  int64_t source_size;
  float total_weight;  // Of each span.
  std::vector<Span> spans;
  std::vector<float> weights;
};

// A source position x lands at x * scale + translation. Pixels that fall outside are zeros.
Sampling SampleByFilter(int64_t from, int64_t to, const Filter& filter, float scale,
                        float translation, bool antialias);
// Source pixels count by how much of them the new pixel covers.
Sampling SampleByArea(int64_t from, int64_t to, bool align_corners);

// Between channels-last images, none of them empty.
struct Resample {
  int64_t batch;
  int64_t channels;
  Sampling rows;
  Sampling columns;
};

void ResampleImages(const Resample& resample, DType dtype, const void* source, float* resampled);
// The transpose of that linear map.
void ResampleImagesBackward(const Resample& resample, const float* resampled, float* source);

}  // namespace capstan::cpu
