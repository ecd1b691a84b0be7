#pragma once

#include <cstdint>

#include "core/allocator.h"
#include "cpu/elementwise/convert.h"

// What the loops that resize images share.

namespace capstan::cpu {

// A pixel of up to this many channels is worked on as one short vector, which spills into the next.
inline constexpr int64_t kChannelsAtOnce = 4;

template <typename T>
void AddScaled(const T* from, T weight, T* to, int64_t count) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) to[i] += weight * from[i];
}

// Gives the rows of images as float32, so that only those that are read get converted.
class FloatRows {
 public:
  FloatRows(DType dtype, const void* first, int64_t length)
      : dtype_(dtype),
        first_(static_cast<const char*>(first)),
        length_(length),
        converted_(dtype == DType::kFloat32 ? 0 : length) {}

  // It lasts until the next one is asked for.
  const float* operator[](int64_t row) const {
    const void* stored = first_ + row * length_ * SizeOf(dtype_);
    if (dtype_ == DType::kFloat32) return static_cast<const float*>(stored);
    Convert(dtype_, stored, DType::kFloat32, converted_.data(), length_);
    return converted_.data();
  }

 private:
  DType dtype_;
  const char* first_;
  int64_t length_;
  Scratch<float> converted_;
};

}  // namespace capstan::cpu
