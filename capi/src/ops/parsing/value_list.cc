#include "ops/parsing/value_list.h"

#include <algorithm>
#include <cstring>

#include "core/tstring.h"
#include "formats/tensorflow/wire.h"

namespace capstan {
namespace {

// Numbers come packed into fields of bytes, or each in a field of its own.
int64_t CountIn(const WireField& field, DType dtype) {
  if (field.type != WireType::kBytes) {
    const WireType own = dtype == DType::kInt64 ? WireType::kVarint : WireType::kFixed32;
    if (dtype == DType::kString || field.type != own) FailOnWire("a value is of the wrong type");
    return 1;
  }
  if (dtype == DType::kString) return 1;
  if (dtype == DType::kFloat32) {
    if (field.bytes.size() % sizeof(float) != 0) FailOnWire("a float is cut short");
    return static_cast<int64_t>(field.bytes.size() / sizeof(float));
  }
  return std::ranges::count_if(field.bytes,
                               [](char byte) { return static_cast<uint8_t>(byte) < 0x80; });
}

}  // namespace

ValueList ValueList::Of(std::string_view feature) {
  constexpr DType kDTypeByNumber[] = {DType::kString, DType::kFloat32, DType::kInt64};
  ValueList list;
  if (!feature.empty()) {
    const WireField field = TakeField(feature);
    if (field.number > 3 || field.type != WireType::kBytes) FailOnWire("a feature has no list");
    list = {field.bytes, 0, kDTypeByNumber[field.number - 1]};
  }
  for (std::string_view rest = list.bytes; !rest.empty();) {
    const WireField field = TakeField(rest);
    if (field.number != 1) FailOnWire("a list holds more than values");
    list.count += CountIn(field, list.dtype);
  }
  return list;
}

void ValueList::ReadInto(void* out) const {
  auto* next = static_cast<char*>(out);
  const auto put = [&](const void* from, size_t size) {
    if (size > 0) std::memcpy(next, from, size);
    next += size;
  };
  for (std::string_view rest = bytes; !rest.empty();) {
    WireField field = TakeField(rest);
    if (dtype == DType::kString) {
      *reinterpret_cast<TString*>(next) = field.bytes;
      next += sizeof(TString);
    } else if (field.type != WireType::kBytes) {
      put(&field.bits, dtype == DType::kFloat32 ? sizeof(float) : sizeof(int64_t));
    } else if (dtype == DType::kFloat32) {
      put(field.bytes.data(), field.bytes.size());
    } else {
      while (!field.bytes.empty()) {
        const uint64_t value = TakeVarint(field.bytes);
        put(&value, sizeof value);
      }
    }
  }
}

}  // namespace capstan
