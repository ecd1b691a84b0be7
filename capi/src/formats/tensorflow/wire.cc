#include "formats/tensorflow/wire.h"

#include "core/error.h"

namespace capstan {
namespace {

void AppendTag(uint32_t number, WireType type, std::string& out) {
  AppendBits(uint64_t{number} << 3 | static_cast<uint64_t>(type), WireType::kVarint, out);
}

}  // namespace

void FailOnWire(std::string_view problem) {
  Fail(Code::kInvalidArgument, "the bytes are not a valid message of this type: {}", problem);
}

std::string_view TakeGroup(std::string_view& bytes) {
  const std::string_view all = bytes;
  size_t size = 0;
  // Counted, since groups may nest deeper than the stack allows.
  for (int64_t depth = 1; depth > 0;) {
    size = all.size() - bytes.size();
    std::string_view rest = bytes;
    const auto type = static_cast<WireType>(TakeVarint(rest) & 7);
    if (type == WireType::kGroup || type == WireType::kEndOfGroup) {
      depth += type == WireType::kGroup ? 1 : -1;
      bytes = rest;
    } else {
      TakeField(bytes);
    }
  }
  return all.substr(0, size);
}

void AppendBits(uint64_t bits, WireType type, std::string& out) {
  if (type != WireType::kVarint) {
    out.append(reinterpret_cast<const char*>(&bits), type == WireType::kFixed32 ? 4 : 8);
    return;
  }
  for (; bits >= 0x80; bits >>= 7) out += static_cast<char>(bits | 0x80);
  out += static_cast<char>(bits);
}

void AppendField(const WireField& field, std::string& out) {
  AppendTag(field.number, field.type, out);
  if (field.type == WireType::kBytes) {
    AppendBits(field.bytes.size(), WireType::kVarint, out);
    out += field.bytes;
  } else if (field.type == WireType::kGroup) {
    out += field.bytes;
    AppendTag(field.number, WireType::kEndOfGroup, out);
  } else {
    AppendBits(field.bits, field.type, out);
  }
}

}  // namespace capstan
