#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace capstan {

// One of Unicode's encodings, or one with a byte for each character.
class TextEncoding {
 public:
  // Case and punctuation do not matter in the name. Fails for an encoding that we lack.
  explicit TextEncoding(std::string_view name);

  // Replaces `codes`, and `starts`, which gets each one's first byte. Bad bytes give kMalformed.
  void Decode(std::string_view text, std::u32string& codes, std::vector<int64_t>& starts) const;
  // For UTF-8 and the big-endian encodings. UTF-8 has U+FFFD in the place of a surrogate.
  void Append(char32_t code, std::string& text) const;

 private:
  enum class Form : uint8_t { kUtf8, kUtf16, kUtf32, kAscii, kCodePage };
  enum class Order : uint8_t { kBig, kLittle, kByMark };

  char32_t Take(std::string_view& text, bool is_little) const;

  Form form_ = Form::kCodePage;
  Order order_ = Order::kBig;
  std::u16string_view last_characters_;  // Of a code page. The bytes before are as in Latin-1.
};

}  // namespace capstan
