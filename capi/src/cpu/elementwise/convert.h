#pragma once

#include <cstdint>

#include "core/dtype.h"

namespace capstan::cpu {

// Converts `count` elements between any two plain dtypes, as the Cast op does, on this thread.
void Convert(DType from, const void* in, DType to, void* out, int64_t count);

// The type that kernels compute `dtype` in: float32 for the 16-bit floats, int32 for integers of
// 8 and 16 bits, int64 for uint32, and otherwise `dtype` itself.
DType WideTypeOf(DType dtype);

}  // namespace capstan::cpu
