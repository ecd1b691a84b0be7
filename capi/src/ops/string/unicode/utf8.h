#pragma once

#include <string>
#include <string_view>

namespace capstan {

inline constexpr char32_t kReplacementCharacter = 0xFFFD;
// Stands for bytes that are no character.
inline constexpr char32_t kMalformed = 0xFFFFFFFF;

// Whether it is a code point, and no surrogate.
inline bool IsScalarValue(char32_t code) {
  return code < 0xD800 || (code > 0xDFFF && code <= 0x10FFFF);
}

// Removes the first character of a text that is not empty. If there is none, it removes the longest
// run of bytes that could begin one, or else one byte, and returns kMalformed.
char32_t TakeUtf8(std::string_view& text);
void AppendUtf8(char32_t code, std::string& text);

// Unicode's full mappings, for no language in particular. Malformed bytes become U+FFFD.
std::string Lowercase(std::string_view text);
std::string Uppercase(std::string_view text);

}  // namespace capstan
