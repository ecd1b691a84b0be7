#pragma once

#include <cstdint>

#include "core/dtype.h"

namespace capstan::cpu {

// The last two pair a real signal of n points with the first n / 2 + 1 of its spectrum.
enum class FourierKind : uint8_t { kForward, kInverse, kFromReal, kToReal };

// A discrete Fourier transform along the middle axis of [outer, stored, inner], which is cut, or
// padded with zeros, to the points that it takes. Nothing is empty.
struct FourierAxis {
  FourierKind kind;
  DType precision;  // float32 or float64.
  int64_t length;
  int64_t outer;
  int64_t stored;
  int64_t inner;
};

inline int64_t HalfSpectrumOf(int64_t length) { return length == 0 ? 0 : length / 2 + 1; }

// An inverse is scaled by 1 / length. Any length costs O(n log n). `out` may be `in` if the two
// have the same dtype and shape.
void Fourier(const FourierAxis& axis, const void* in, void* out);

}  // namespace capstan::cpu
