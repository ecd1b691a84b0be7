#pragma once

#include <cstdint>
#include <span>

namespace capstan::cpu {

// A place in an image, and the matching one in another array. Both count elements.
struct Offsets {
  int64_t image;
  int64_t other;
};

using OffsetList = std::span<const Offsets>;

}  // namespace capstan::cpu
