#pragma once

#include <algorithm>
#include <cstdint>

namespace capstan {

// What the system says of the second-level cache, divided among the processors that share it. 0 if
// it does not say.
int64_t ReadSecondLevelCacheBytes();

// One thread's share of it, within the sizes that loops are laid out for.
inline int64_t SecondLevelCacheBytes() {
  static const int64_t bytes = [] {
    const int64_t read = ReadSecondLevelCacheBytes();
    return read > 0 ? std::clamp<int64_t>(read, 256 << 10, 2 << 20) : int64_t{512} << 10;
  }();
  return bytes;
}

}  // namespace capstan
