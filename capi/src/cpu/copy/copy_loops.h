#pragma once

#include <cstdint>

namespace capstan::cpu {

// One axis of a copy, with its strides in bytes.
struct CopyAxis {
  int64_t size;
  int64_t from;
  int64_t to;
};

inline constexpr int64_t kMaxElementBytes = 32;

// Copies a matrix of plain elements on this thread. `element_bytes` is a power of two.
void CopyBlock(int64_t element_bytes, const char* from, char* to, CopyAxis rows, CopyAxis columns);

}  // namespace capstan::cpu
