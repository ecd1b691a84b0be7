#pragma once

#include <cstdint>

#include "core/dtype.h"

namespace capstan::cpu {

struct Loop;

// A bias for each column and then an activation, which a product or a convolution applies to each
// piece of its result while that is still in the cache. It gives the bits of the separate ops.
struct Epilogue {
  DType dtype = DType::kInvalid;  // float32 or float64.
  const void* bias = nullptr;     // Without one there is no epilogue.
  bool relu = false;
  const Loop* activation = nullptr;  // Any other, of one input.

  explicit operator bool() const { return bias != nullptr; }

  // The same for a piece that starts at `column`.
  Epilogue From(int64_t column) const {
    Epilogue rest = *this;
    if (*this) rest.bias = static_cast<const char*>(bias) + column * SizeOf(dtype);
    return rest;
  }

  // On this thread. `stride` is in elements.
  void Apply(void* piece, int64_t rows, int64_t columns, int64_t stride) const {
    if (*this) Run(piece, rows, columns, stride);
  }
  void ApplyInParallel(void* whole, int64_t rows, int64_t columns) const;

 private:
  void Run(void* piece, int64_t rows, int64_t columns, int64_t stride) const;
};

}  // namespace capstan::cpu
