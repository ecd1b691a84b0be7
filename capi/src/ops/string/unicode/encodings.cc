#include "ops/string/unicode/encodings.h"

#include <algorithm>

#include "core/error.h"
#include "ops/string/unicode/utf8.h"

namespace capstan {
namespace {

struct CodePage {
  std::string_view names;               // Each between spaces.
  std::u16string_view last_characters;  // Up to byte 255. U+FFFD where there is none.
};

constexpr CodePage kCodePages[] = {
#include "ops/string/unicode/code_pages.inc"
};

// Removes a unit of `size` bytes. One that is cut short is malformed.
char32_t TakeUnit(std::string_view& text, size_t size, bool is_little) {
  char32_t unit = text.size() < size ? kMalformed : 0;
  for (size_t i = 0; i < size && size <= text.size(); ++i) {
    unit = unit << 8 | static_cast<uint8_t>(text[is_little ? size - 1 - i : i]);
  }
  text.remove_prefix(std::min(size, text.size()));
  return unit;
}

char32_t TakeUtf16(std::string_view& text, bool is_little) {
  const char32_t lead = TakeUnit(text, 2, is_little);
  if (IsScalarValue(lead)) return lead;
  if (lead > 0xDBFF) return kMalformed;
  std::string_view rest = text;
  const char32_t trail = TakeUnit(rest, 2, is_little);
  const bool is_pair = trail >= 0xDC00 && trail <= 0xDFFF;
  if (is_pair || trail == kMalformed) text = rest;
  return is_pair ? 0x10000 + ((lead - 0xD800) << 10) + (trail - 0xDC00) : kMalformed;
}

void AppendUnit(char32_t unit, int size, std::string& text) {
  for (int i = size - 1; i >= 0; --i) text += static_cast<char>(unit >> (8 * i));
}

}  // namespace

TextEncoding::TextEncoding(std::string_view name) {
  std::string key;
  for (const char letter : name) {
    if (letter >= 'A' && letter <= 'Z') {
      key += static_cast<char>(letter - 'A' + 'a');
    } else if (letter != '-' && letter != '_' && letter != ' ' && letter != '.') {
      key += letter;
    }
  }
  const auto is_among = [spaced = " " + key + " "](std::string_view names) {
    return names.find(spaced) != names.npos;
  };
  if (is_among(" utf8 cp65001 ")) {
    form_ = Form::kUtf8;
  } else if (is_among(" ascii usascii ")) {
    form_ = Form::kAscii;
  } else if (is_among(" utf16 utf16be utf16le ucs2 utf32 utf32be utf32le ucs4 ")) {
    form_ = key.starts_with("utf16") || key == "ucs2" ? Form::kUtf16 : Form::kUtf32;
    if (!key.ends_with("be")) order_ = key.ends_with("le") ? Order::kLittle : Order::kByMark;
  } else {
    const auto* page = std::ranges::find_if(kCodePages, is_among, &CodePage::names);
    Check(page != std::end(kCodePages),
          "the encoding '{}' is not supported; there are UTF-8, UTF-16, UTF-32, US-ASCII, "
          "ISO-8859-1 to 9, 13 and 15, windows-1250 to 1258, KOI8-R, KOI8-U and macintosh",
          name);
    last_characters_ = page->last_characters;
  }
}

char32_t TextEncoding::Take(std::string_view& text, bool is_little) const {
  if (form_ == Form::kUtf8) return TakeUtf8(text);
  if (form_ == Form::kUtf16) return TakeUtf16(text, is_little);
  const char32_t unit = TakeUnit(text, form_ == Form::kUtf32 ? 4 : 1, is_little);
  if (form_ == Form::kUtf32) return IsScalarValue(unit) ? unit : kMalformed;
  if (form_ == Form::kAscii) return unit < 0x80 ? unit : kMalformed;
  const size_t first = 256 - last_characters_.size();
  const char32_t code = unit < first ? unit : last_characters_[unit - first];
  return code == kReplacementCharacter ? kMalformed : code;
}

void TextEncoding::Decode(std::string_view text, std::u32string& codes,
                          std::vector<int64_t>& starts) const {
  codes.clear();
  starts.clear();
  const size_t size = text.size();
  bool is_little = order_ == Order::kLittle;
  if (order_ == Order::kByMark) {
    for (const bool guess : {false, true}) {
      std::string_view rest = text;
      if (Take(rest, guess) != 0xFEFF) continue;
      is_little = guess;
      text = rest;
      break;
    }
  }
  // A byte order mark counts as a part of the first character.
  for (size_t start = 0; !text.empty(); start = size - text.size()) {
    starts.push_back(static_cast<int64_t>(start));
    codes += Take(text, is_little);
  }
}

void TextEncoding::Append(char32_t code, std::string& text) const {
  if (form_ == Form::kUtf8) {
    AppendUtf8(IsScalarValue(code) ? code : kReplacementCharacter, text);
  } else if (form_ == Form::kUtf32 || code < 0x10000) {
    AppendUnit(code, form_ == Form::kUtf32 ? 4 : 2, text);
  } else {
    AppendUnit(0xD800 + ((code - 0x10000) >> 10), 2, text);
    AppendUnit(0xDC00 + (code & 0x3FF), 2, text);
  }
}

}  // namespace capstan
