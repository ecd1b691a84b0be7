#pragma once

#include <cstdint>

#include "core/dtype.h"
#include "cpu/conv/window.h"

namespace capstan::cpu {

// A window's winner is its first NaN, or else the first of its largest elements.
enum class PoolingPass : uint8_t {
  kMax,             // Pools `from`.
  kMaxScatter,      // Adds each pooled element of `from` to the place of its winner in `original`.
  kMaxGather,       // Takes from `from` at the places of the winners in `original`.
  kAverage,         // Pools `from`. Padding does not count.
  kAverageScatter,  // Shares each pooled element of `from` out over its window.
};

// Arrays are channels-last and not empty, and every window covers some of the input.
struct Pooling {
  PoolingPass pass;
  DType dtype;  // float32 or float64.
  Window window;
  int64_t channels;
  const void* from;
  void* to;
  const void* original = nullptr;
};

void Pool(const Pooling& pooling);

}  // namespace capstan::cpu
