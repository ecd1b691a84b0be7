#pragma once

#include <cstdint>

#include "cpu/reduce/reduce.h"

namespace capstan::cpu {

enum class ScanKind : uint8_t { kSum, kProduct, kLogSumExp };

struct ScanOptions {
  ScanKind kind;
  bool exclusive;  // Each result leaves its own element out.
  bool reverse;
};

// Running results along the middle axis, for a wide dtype. Those of float32 are kept in float64.
void Scan(ScanOptions options, const Tensor& in, AxisSplit split, const Tensor& out);

}  // namespace capstan::cpu
