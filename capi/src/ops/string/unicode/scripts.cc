#include "ops/string/unicode/scripts.h"

#include <re2/re2.h>
#include <re2/set.h>

#include <atomic>
#include <string>
#include <string_view>
#include <vector>

#include "core/error.h"
#include "ops/string/unicode/utf8.h"

namespace capstan {
namespace {

constexpr int32_t kUnknownScript = 103;

// In the order of ICU's codes. A dash is for a code that no character has.
constexpr std::string_view kScriptNames =
    "Common Inherited Arabic Armenian Bengali Bopomofo Cherokee Coptic Cyrillic Deseret "
    "Devanagari Ethiopic Georgian Gothic Greek Gujarati Gurmukhi Han Hangul Hebrew Hiragana "
    "Kannada Katakana Khmer Lao Latin Malayalam Mongolian Myanmar Ogham Old_Italic Oriya Runic "
    "Sinhala Syriac Tamil Telugu Thaana Thai Tibetan Canadian_Aboriginal Yi Tagalog Hanunoo Buhid "
    "Tagbanwa Braille Cypriot Limbu Linear_B Osmanya Shavian Tai_Le Ugaritic - Buginese "
    "Glagolitic Kharoshthi Syloti_Nagri New_Tai_Lue Tifinagh Old_Persian Balinese Batak - Brahmi "
    "Cham - - - - Egyptian_Hieroglyphs - - - Pahawh_Hmong Old_Hungarian - Javanese Kayah_Li - - "
    "Lepcha Linear_A Mandaic - Meroitic_Hieroglyphs Nko Old_Turkic Old_Permic Phags_Pa Phoenician "
    "Miao - - - - - - Vai - Cuneiform - - Carian - Tai_Tham Lycian Lydian Ol_Chiki Rejang "
    "Saurashtra SignWriting Sundanese - Meetei_Mayek Imperial_Aramaic Avestan Chakma - Kaithi "
    "Manichaean Inscriptional_Pahlavi Psalter_Pahlavi - Inscriptional_Parthian Samaritan Tai_Viet "
    "- - Bamum Lisu - Old_South_Arabian Bassa_Vah Duployan Elbasan Grantha - - Mende_Kikakui "
    "Meroitic_Cursive Old_North_Arabian Nabataean Palmyrene Khudawadi Warang_Citi - - Mro Nushu "
    "Sharada Sora_Sompeng Takri Tangut - Anatolian_Hieroglyphs Khojki Tirhuta Caucasian_Albanian "
    "Mahajani Ahom Hatran Modi Multani Pau_Cin_Hau Siddham Adlam Bhaiksuki Marchen Newa Osage - - "
    "- Masaram_Gondi Soyombo Zanabazar_Square Dogra Gunjala_Gondi Makasar Medefaidrin "
    "Hanifi_Rohingya Sogdian Old_Sogdian Elymaic Nyiakeng_Puachue_Hmong Nandinagari Wancho "
    "Chorasmian Dives_Akuru Khitan_Small_Script Yezidi Cypro_Minoan Old_Uyghur Tangsa Toto "
    "Vithkuqi Kawi Nag_Mundari - Garay Gurung_Khema Kirat_Rai Ol_Onal Sunuwar Todhri "
    "Tulu_Tigalari "
    "Beria_Erfe Sidetic Tai_Yo Tolong_Siki ";

class Scripts {
 public:
  Scripts() : patterns_(RE2::Quiet, RE2::ANCHOR_BOTH) {
    int32_t code = 0;
    for (std::string_view rest = kScriptNames; !rest.empty(); ++code) {
      const std::string name(rest.substr(0, rest.find(' ')));
      rest.remove_prefix(name.size() + 1);
      // RE2 refuses a script that is newer than its tables.
      if (name != "-" && patterns_.Add("\\p{" + name + "}", nullptr) >= 0) codes_.push_back(code);
    }
    if (!patterns_.Compile()) Fail(Code::kResourceExhausted, "cannot build the table of scripts");
  }

  int32_t Of(char32_t character) const {
    std::string text;
    AppendUtf8(character, text);
    std::vector<int> matches;
    return patterns_.Match(text, &matches) ? codes_[matches[0]] : kUnknownScript;
  }

 private:
  RE2::Set patterns_;
  std::vector<int32_t> codes_;
};

}  // namespace

int32_t ScriptOf(char32_t character) {
  if (!IsScalarValue(character)) return character > 0x10FFFF ? -1 : kUnknownScript;
  static const auto* const scripts = new Scripts;
  // One more than the code, or 0 until it is first asked for.
  static std::atomic<uint8_t> remembered[0x20000];
  if (character >= std::size(remembered)) return scripts->Of(character);
  uint8_t known = remembered[character].load(std::memory_order_relaxed);
  if (known == 0) {
    known = static_cast<uint8_t>(scripts->Of(character) + 1);
    remembered[character].store(known, std::memory_order_relaxed);
  }
  return known - 1;
}

}  // namespace capstan
