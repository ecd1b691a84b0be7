// Edits the fields of any protocol buffer, and keeps the lengths around them right.

#include <optional>

#include "core/dtype.h"
#include "runtime/table/op_def.h"
#include "targets.h"

namespace capstan::fuzz {
namespace {

enum WireType : uint8_t { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };

struct Field {
  uint64_t tag;
  std::string_view value;  // Without its length.
};

std::optional<uint64_t> TakeVarint(std::string_view& bytes) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64 && !bytes.empty(); shift += 7) {
    const auto byte = static_cast<uint8_t>(bytes[0]);
    bytes.remove_prefix(1);
    value |= uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return value;
  }
  return std::nullopt;
}

std::string Varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}

// Empty if the bytes are not a message.
std::vector<Field> Parse(std::string_view bytes) {
  std::vector<Field> fields;
  while (!bytes.empty()) {
    const uint64_t tag = TakeVarint(bytes).value_or(0);
    std::optional<uint64_t> size;
    std::string_view ahead = bytes;
    if (tag % 8 == kVarint && TakeVarint(ahead)) size = bytes.size() - ahead.size();
    if (tag % 8 == kFixed64) size = 8;
    if (tag % 8 == kFixed32) size = 4;
    if (tag % 8 == kDelimited) size = TakeVarint(bytes);
    if (tag < 8 || !size || *size > bytes.size()) return {};
    fields.push_back({tag, bytes.substr(0, *size)});
    bytes.remove_prefix(*size);
  }
  return fields;
}

// Large fields hold more to edit, but small ones must be reached too.
size_t Choose(const std::vector<Field>& fields, size_t bytes, Dice& dice) {
  if (dice.OneIn(2)) return dice.Below(fields.size());
  size_t at = 0;
  for (size_t left = dice.Below(bytes); at + 1 < fields.size() && left > fields[at].value.size();) {
    left -= fields[at++].value.size();
  }
  return at;
}

// Another value that the tags in `path` lead to.
std::optional<std::string_view> Sibling(std::string_view message, const std::vector<uint64_t>& path,
                                        Dice& dice) {
  for (const uint64_t tag : path) {
    std::vector<Field> fields = Parse(message);
    std::erase_if(fields, [&](const Field& field) { return field.tag != tag; });
    if (fields.empty()) return std::nullopt;
    message = dice.Pick(fields).value;
  }
  return message;
}

std::string MutateBytes(std::string_view old, Dice& dice) {
  std::string bytes(old);
  if (FindOp(bytes) != nullptr) return dice.Pick(AllOps())->name;
  if (bytes.empty() || dice.OneIn(6)) {
    const std::string number = std::to_string(dice.Integer());
    return dice.OneIn(2) ? bytes + ":" + number : dice.OneIn(2) ? "^" + bytes : "\x08" + number;
  }
  const size_t at = dice.Below(bytes.size());
  if (dice.OneIn(4)) return bytes.substr(0, at);
  const int64_t value = dice.Integer();
  if (bytes.size() % 4 == 0 && dice.OneIn(2)) {
    return bytes.replace(at / 4 * 4, 4, reinterpret_cast<const char*>(&value), 4);
  }
  bytes[at] = static_cast<char>(dice.OneIn(2) ? value : bytes[at] + 1);
  return bytes;
}

std::string Mutate(std::string_view root, std::string_view message, std::vector<uint64_t>& path,
                   Dice& dice) {
  std::vector<Field> fields = Parse(message);
  if (fields.empty() || dice.OneIn(50)) return MutateBytes(message, dice);
  const auto at = static_cast<ptrdiff_t>(Choose(fields, message.size(), dice));
  const Field chosen = fields[at];
  path.push_back(chosen.tag);
  std::string value;
  switch (dice.Below(24)) {
    case 0:
      fields.erase(fields.begin() + at);
      break;
    case 1:
      fields.push_back(chosen);
      break;
    case 2:
      value = Varint(dice.Integer());
      fields.push_back({8 * (1 + dice.Below(8)), value});
      break;
    case 3:
    case 4:
    case 5:
      fields[at].value = Sibling(root, path, dice).value_or(chosen.value);
      break;
    default:
      value = chosen.tag % 8 == kVarint      ? Varint(dice.Integer())
              : chosen.tag % 8 == kDelimited ? Mutate(root, chosen.value, path, dice)
                                             : MutateBytes(chosen.value, dice);
      if (chosen.tag % 8 == kFixed32 || chosen.tag % 8 == kFixed64)
        value.resize(chosen.value.size());
      fields[at].value = value;
  }
  std::string bytes;
  for (const Field& field : fields) {
    bytes += Varint(field.tag);
    if (field.tag % 8 == kDelimited) bytes += Varint(field.value.size());
    bytes += field.value;
  }
  return bytes;
}

}  // namespace

std::string MutateMessage(std::string_view message, Dice& dice) {
  std::string bytes(message);
  do {
    std::vector<uint64_t> path;
    bytes = Mutate(bytes, bytes, path, dice);
  } while (dice.OneIn(2));
  return bytes;
}

std::vector<std::string> FieldsOf(std::string_view message, uint64_t number) {
  std::vector<std::string> values;
  for (const Field& field : Parse(message)) {
    if (field.tag == 8 * number + kDelimited) values.emplace_back(field.value);
  }
  return values;
}

}  // namespace capstan::fuzz
