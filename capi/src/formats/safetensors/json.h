#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace capstan::safetensors {

// A JSON value, without what it holds.
struct JsonItem {
  enum class Kind : uint8_t { kObject, kArray, kText, kCount, kNull, kOther };

  Kind kind = Kind::kOther;
  std::string_view text = {};
  int64_t count = 0;  // A whole number that is not negative.
};

// The key at each level above an item, which is empty in an array.
using JsonPath = std::vector<std::string>;

// Shows `visit` each value in the order of the text, and keeps none, so that memory stays in
// proportion to what the caller wants. Fails with kDataLoss for bad or deeply nested text.
void WalkJson(std::string_view text,
              const std::function<void(const JsonPath&, const JsonItem&)>& visit);

// With its quotes. Fails unless it is UTF-8.
std::string JsonString(const std::string& text);

}  // namespace capstan::safetensors
