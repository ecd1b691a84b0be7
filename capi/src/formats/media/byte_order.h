#pragma once

#include <cstdint>
#include <string_view>

// The unsigned number in up to 8 bytes of a file, which the caller knows to be there.

namespace capstan {

inline uint64_t LittleEndianAt(std::string_view file, size_t at, size_t bytes) {
  uint64_t value = 0;
  for (size_t i = bytes; i > 0; --i) value = value << 8 | static_cast<uint8_t>(file[at + i - 1]);
  return value;
}

inline uint64_t BigEndianAt(std::string_view file, size_t at, size_t bytes) {
  uint64_t value = 0;
  for (size_t i = 0; i < bytes; ++i) value = value << 8 | static_cast<uint8_t>(file[at + i]);
  return value;
}

}  // namespace capstan
