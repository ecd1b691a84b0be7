#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

// Protobuf's wire format, read in place. Generated messages would copy every value twice.

namespace capstan {

enum class WireType : uint8_t { kVarint, kFixed64, kBytes, kGroup, kEndOfGroup, kFixed32 };

struct WireField {
  uint32_t number = 0;
  WireType type = WireType::kVarint;
  uint64_t bits = 0;       // For the numeric types.
  std::string_view bytes;  // For the others.
};

// All that follows fails so for bytes that are no message.
[[noreturn]] void FailOnWire(std::string_view problem);

[[gnu::always_inline]] inline uint64_t TakeVarint(std::string_view& bytes) {
  if (!bytes.empty() && static_cast<uint8_t>(bytes[0]) < 0x80) [[likely]] {
    const auto only = static_cast<uint8_t>(bytes[0]);
    bytes.remove_prefix(1);
    return only;
  }
  uint64_t value = 0;
  for (size_t i = 0; i < bytes.size() && i < 10; ++i) {
    const auto byte = static_cast<uint8_t>(bytes[i]);
    value |= uint64_t{byte & 0x7Fu} << (7 * i);
    if (byte < 0x80) {
      bytes.remove_prefix(i + 1);
      return value;
    }
  }
  FailOnWire("a number has no end");
}

inline std::string_view TakeBytes(std::string_view& bytes, uint64_t size) {
  if (size > bytes.size()) FailOnWire("a field is longer than what holds it");
  const std::string_view taken = bytes.substr(0, size);
  bytes.remove_prefix(size);
  return taken;
}

// For a numeric type.
inline uint64_t TakeBits(std::string_view& bytes, WireType type) {
  if (type == WireType::kVarint) return TakeVarint(bytes);
  const std::string_view taken = TakeBytes(bytes, type == WireType::kFixed32 ? 4 : 8);
  uint64_t bits = 0;
  std::memcpy(&bits, taken.data(), taken.size());
  return bits;
}

// Removes a group's fields and its end, and returns the fields.
std::string_view TakeGroup(std::string_view& bytes);

[[gnu::always_inline]] inline WireField TakeField(std::string_view& bytes) {
  const uint64_t tag = TakeVarint(bytes);
  if (tag < 8 || tag > UINT32_MAX || (tag & 7) == 4 || (tag & 7) > 5)
    FailOnWire("a tag is invalid");
  WireField field = {static_cast<uint32_t>(tag >> 3), static_cast<WireType>(tag & 7)};
  if (field.type == WireType::kBytes) {
    const uint64_t size = TakeVarint(bytes);
    field.bytes = TakeBytes(bytes, size);
  } else if (field.type == WireType::kGroup) {
    // By way of a copy, so that `bytes` can stay in registers.
    std::string_view rest = bytes;
    field.bytes = TakeGroup(rest);
    bytes = rest;
  } else {
    field.bits = TakeBits(bytes, field.type);
  }
  return field;
}

// For a numeric type.
void AppendBits(uint64_t bits, WireType type, std::string& out);
void AppendField(const WireField& field, std::string& out);

}  // namespace capstan
