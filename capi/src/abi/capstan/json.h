#pragma once

#include <string>

#include "core/error.h"

// As much of JSON as the tables for generators need.

namespace capstan::abi {

inline std::string Json(const std::string& text) {
  std::string json = "\"";
  for (const char letter : text) {
    const bool plain = letter != '"' && letter != '\\' && static_cast<uint8_t>(letter) >= ' ';
    json += plain ? std::string(1, letter) : fmt::format("\\u{:04x}", static_cast<int>(letter));
  }
  return json + '"';
}

template <typename Items, typename Format>
std::string JsonArray(const Items& items, const Format& format) {
  std::string json;
  for (const auto& item : items) json += (json.empty() ? "" : ",") + format(item);
  return "[" + json + "]";
}

inline std::string Field(const char* name, const std::string& json) {
  return fmt::format(R"(,"{}":{})", name, json);
}

inline std::string Named(const std::string& name, const std::string& fields) {
  return "{\"name\":" + Json(name) + fields + "}";
}

}  // namespace capstan::abi
