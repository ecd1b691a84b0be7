#pragma once

#include <cstdint>

#include "core/dtype.h"

// Arithmetic with a parameter or a result for each channel, in float32 or float64.

namespace capstan::cpu {

// Arrays of [outer, count, inner], none of them 0. Channels come last if inner is 1.
struct Channels {
  DType dtype;
  int64_t outer;
  int64_t count;
  int64_t inner;
};

// (x - center) * scale + shift + y * y_scale. Center and scale may be null together, and then so
// must y and y_scale be, which may also be null alone.
struct ChannelMap {
  const void* x;
  const void* shift;
  const void* center = nullptr;
  const void* scale = nullptr;
  const void* y = nullptr;
  const void* y_scale = nullptr;
};

// `out` may be x or y.
void MapChannels(const Channels& channels, const ChannelMap& map, void* out);

// x, or if y is given, (x - x_center) * (y - y_center).
struct ChannelTerms {
  const void* x;
  const void* x_center = nullptr;
  const void* y = nullptr;
  const void* y_center = nullptr;
};

// The sums do not depend on the number of threads.
void SumChannels(const Channels& channels, const ChannelTerms& terms, double* sums);

}  // namespace capstan::cpu
