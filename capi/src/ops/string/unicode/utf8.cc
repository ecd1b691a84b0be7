#include "ops/string/unicode/utf8.h"

#include <utf8proc.h>

#include <algorithm>
#include <cstdint>
#include <iterator>

namespace capstan {
namespace {

std::u32string CharactersOf(std::string_view text) {
  std::u32string codes;
  while (!text.empty()) {
    const char32_t code = TakeUtf8(text);
    codes += code == kMalformed ? kReplacementCharacter : code;
  }
  return codes;
}

bool IsCaseIgnorable(char32_t code) {
  constexpr std::u32string_view kInsideWords =
      U"'.:\u00B7\u0387\u055F\u05F4\u2018\u2019\u2024\u2027\uFE13\uFE52\uFE55\uFF07\uFF0E\uFF1A";
  const utf8proc_category_t category = utf8proc_category(code);
  return category == UTF8PROC_CATEGORY_MN || category == UTF8PROC_CATEGORY_ME ||
         category == UTF8PROC_CATEGORY_CF || category == UTF8PROC_CATEGORY_LM ||
         category == UTF8PROC_CATEGORY_SK || kInsideWords.find(code) != kInsideWords.npos;
}

// Whether the first character that is not ignorable has a case.
template <typename Iterator>
bool ReachesCasedLetter(const Iterator& begin, const Iterator& end) {
  const Iterator letter = std::find_if_not(begin, end, IsCaseIgnorable);
  return letter != end && (utf8proc_islower(*letter) != 0 || utf8proc_isupper(*letter) != 0 ||
                           (utf8proc_category(*letter) >= UTF8PROC_CATEGORY_LU &&
                            utf8proc_category(*letter) <= UTF8PROC_CATEGORY_LT));
}

}  // namespace

char32_t TakeUtf8(std::string_view& text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  text.remove_prefix(1);
  if (lead < 0x80) return lead;
  if (lead < 0xC2 || lead > 0xF4) return kMalformed;
  const int trailing = lead < 0xE0 ? 1 : (lead < 0xF0 ? 2 : 3);
  // The second byte's range rules out long forms, surrogates and what lies beyond Unicode.
  int low = lead == 0xE0 ? 0xA0 : (lead == 0xF0 ? 0x90 : 0x80);
  int high = lead == 0xED ? 0x9F : (lead == 0xF4 ? 0x8F : 0xBF);
  char32_t code = lead & (0x3F >> trailing);
  for (int i = 0; i < trailing; ++i, low = 0x80, high = 0xBF) {
    const int byte = text.empty() ? 0 : static_cast<uint8_t>(text[0]);
    if (byte < low || byte > high) return kMalformed;
    code = code << 6 | (byte & 0x3F);
    text.remove_prefix(1);
  }
  return code;
}

void AppendUtf8(char32_t code, std::string& text) {
  if (code < 0x80) return text.push_back(static_cast<char>(code));
  utf8proc_uint8_t bytes[4];
  text.append(bytes, bytes + utf8proc_encode_char(code, bytes));
}

std::string Lowercase(std::string_view text) {
  const std::u32string codes = CharactersOf(text);
  std::string lower;
  for (auto at = codes.begin(); at != codes.end(); ++at) {
    const bool is_final_sigma = *at == U'\u03A3' &&
                                ReachesCasedLetter(std::reverse_iterator(at), codes.rend()) &&
                                !ReachesCasedLetter(at + 1, codes.end());
    AppendUtf8(is_final_sigma ? U'\u03C2' : utf8proc_tolower(*at), lower);
    if (*at == U'\u0130') AppendUtf8(U'\u0307', lower);
  }
  return lower;
}

std::string Uppercase(std::string_view text) {
  std::string upper;
  for (const char32_t code : CharactersOf(text)) {
    // A letter whose capital is several letters also folds to several.
    utf8proc_int32_t folded[4];
    int boundary = 0;
    const auto count = utf8proc_decompose_char(code, folded, 4, UTF8PROC_CASEFOLD, &boundary);
    if (count > 1 && count <= 4 && utf8proc_category(code) != UTF8PROC_CATEGORY_LU) {
      for (int i = 0; i < count; ++i) AppendUtf8(utf8proc_toupper(folded[i]), upper);
    } else {
      AppendUtf8(utf8proc_toupper(code), upper);
    }
  }
  return upper;
}

}  // namespace capstan
