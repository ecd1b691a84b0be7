#pragma once

#include <cstdint>

#include "core/error.h"

namespace capstan {

// Fails with kResourceExhausted for compressed data that is both large and very dense.
inline void RefuseBomb(uint64_t packed_bytes, uint64_t unpacked_bytes) {
  constexpr uint64_t kBombBytes = uint64_t{256} << 20;
  constexpr uint64_t kBombRatio = 100;
  if (unpacked_bytes > kBombBytes && unpacked_bytes / kBombRatio > packed_bytes) {
    Fail(Code::kResourceExhausted,
         "the data expands more than {} times, and for such data the limit is {} MiB", kBombRatio,
         kBombBytes >> 20);
  }
}

}  // namespace capstan
