#pragma once

#include <cstdint>
#include <limits>

#include "core/dtype.h"

namespace capstan::cpu {

class Activation;

// What a product or a convolution applies to each piece of its result while that is still in the
// cache: activation(clamp(result * scale + bias + residual)), where any part may be missing.
struct Epilogue {
  DType dtype = DType::kInvalid;  // float32 or float64. Without one there is no epilogue.
  const void* scale = nullptr;    // For each column. It and the bias are one fused multiply-add.
  const void* bias = nullptr;     // For each column.
  // The residual is laid out as the result, this many bytes from it. 0 if there is none.
  intptr_t residual_offset = 0;
  double low = -std::numeric_limits<double>::infinity();  // NaN passes both bounds.
  double high = std::numeric_limits<double>::infinity();
  const Activation* activation = nullptr;

  explicit operator bool() const { return dtype != DType::kInvalid; }

  // The same for a piece that starts at `column`.
  Epilogue From(int64_t column) const {
    Epilogue rest = *this;
    if (scale != nullptr) rest.scale = static_cast<const char*>(scale) + column * SizeOf(dtype);
    if (bias != nullptr) rest.bias = static_cast<const char*>(bias) + column * SizeOf(dtype);
    return rest;
  }

  // On this thread, to a piece that is in its place in the result. `stride` is in elements.
  void Apply(void* piece, int64_t rows, int64_t columns, int64_t stride) const {
    if (*this) Run(piece, rows, columns, stride);
  }
  void ApplyInParallel(void* whole, int64_t rows, int64_t columns) const;

 private:
  void Run(void* piece, int64_t rows, int64_t columns, int64_t stride) const;
};

}  // namespace capstan::cpu
