#include "runtime/table/signature.h"

#include <cctype>
#include <charconv>
#include <limits>
#include <utility>

namespace capstan {
namespace {

std::optional<DTypeSet> ParseDTypeSet(std::string_view word) {
  constexpr std::pair<std::string_view, DTypeSet> kSets[] = {
      {"floating", kFloating}, {"complex", kComplex}, {"inexact", kInexact}, {"signed", kSigned},
      {"unsigned", kUnsigned}, {"integer", kInteger}, {"index", kIndex},     {"real", kReal},
      {"numeric", kNumeric},   {"plain", kPlain}};
  for (const auto& [name, dtypes] : kSets) {
    if (name == word) return dtypes;
  }
  if (const auto dtype = ParseDType(word)) return DTypeSet{*dtype};
  return std::nullopt;
}

AttrKind ParseScalarKind(std::string_view word) {
  for (int kind = 1; kind <= static_cast<int>(AttrKind::kFunction); ++kind) {
    if (ToString(static_cast<AttrKind>(kind)) == word) return static_cast<AttrKind>(kind);
  }
  return AttrKind::kNone;
}

class Parser {
 public:
  explicit Parser(std::string_view text) : rest_(text) {}

  Signature Parse() {
    signature_.name = Word();
    // Arguments refer to the attrs, which come after them.
    const size_t attrs_start = std::min(rest_.find('['), rest_.size());
    const std::string_view arguments = rest_.substr(0, attrs_start);
    rest_.remove_prefix(attrs_start);
    if (!rest_.empty()) List("[", "]", [&] { signature_.attrs.push_back(ParseAttr()); });
    ExpectEnd();
    rest_ = arguments;
    List("(", ")", [&] { signature_.inputs.push_back(ParseArg(true)); });
    Expect("->");
    List("(", ")", [&] { signature_.outputs.push_back(ParseArg(false)); });
    ExpectEnd();
    return std::move(signature_);
  }

 private:
  void SkipSpaces() { rest_.remove_prefix(std::min(rest_.find_first_not_of(" \n"), rest_.size())); }
  bool Take(std::string_view token) {
    SkipSpaces();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }
  void Expect(std::string_view token) { Check(Take(token), "expected {} at '{}'", token, rest_); }
  void ExpectEnd() {
    SkipSpaces();
    Check(rest_.empty(), "unexpected '{}'", rest_);
  }
  std::string_view Prefix(size_t length) {
    const std::string_view prefix = rest_.substr(0, length);
    rest_.remove_prefix(prefix.size());
    return prefix;
  }
  std::string_view Word() {
    SkipSpaces();
    size_t length = 0;
    const auto is_letter = [](char c) { return std::isalnum(c) != 0 || c == '_' || c == '-'; };
    while (length < rest_.size() && is_letter(rest_[length])) ++length;
    Check(length > 0, "expected a name at '{}'", rest_);
    return Prefix(length);
  }
  template <typename T>
  T Number() {
    SkipSpaces();
    T value = 0;
    const auto result = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    Check(result.ec == std::errc(), "expected a number at '{}'", rest_);
    Prefix(result.ptr - rest_.data());
    return value;
  }
  template <typename Item>
  void List(std::string_view open, std::string_view close, const Item& item) {
    Expect(open);
    if (Take(close)) return;
    item();
    while (Take(",")) item();
    Expect(close);
  }

  ArgDef ParseArg(bool is_input) {
    const auto attr_index = [&](std::string_view name) {
      const int index = signature_.IndexOf(AttrName(name));
      Check(index >= 0, "{} is neither a dtype nor an attr", name);
      signature_.attrs[index].inferred |= is_input;
      return index;
    };
    ArgDef arg;
    arg.name = Word();
    Expect(":");
    arg.is_ref = Take("ref ");
    std::string_view type = Word();
    if (Take("*")) {
      arg.number_attr = attr_index(type);
      type = Word();
    }
    if (const auto dtype = ParseDType(type)) {
      arg.dtype = *dtype;
    } else {
      const int index = attr_index(type);
      (IsList(signature_.attrs[index].kind) ? arg.type_list_attr : arg.type_attr) = index;
    }
    return arg;
  }

  AttrDef ParseAttr() {
    AttrDef attr;
    attr.name = Word();
    attr.hash = AttrName(attr.name).hash();
    Expect(":");
    const bool is_list = Take("list(");
    ParseKind(attr);
    if (is_list) {
      Expect(")");
      attr.kind = static_cast<AttrKind>(static_cast<int>(attr.kind) +
                                        static_cast<int>(AttrKind::kFunction));
    }
    if (Take(">=")) attr.minimum = Number<int64_t>();
    if (Take("=")) attr.default_value = ParseValue(attr.kind);
    return attr;
  }

  void ParseKind(AttrDef& attr) {
    std::vector<std::string> words = {std::string(Word())};
    while (Take("|")) words.emplace_back(Word());
    if (words.size() == 1) attr.kind = ParseScalarKind(words[0]);
    if (attr.kind != AttrKind::kNone) return;
    if (!ParseDTypeSet(words[0])) {
      attr.kind = AttrKind::kString;
      attr.choices = std::move(words);
      return;
    }
    attr.kind = AttrKind::kType;
    attr.dtypes = {};
    for (const std::string& word : words) {
      const auto dtypes = ParseDTypeSet(word);
      Check(dtypes.has_value(), "{} is not a dtype or a set of them", word);
      attr.dtypes = attr.dtypes | dtypes.value_or(DTypeSet());
    }
  }

  Dims ParseInts() {
    Dims values;
    List("[", "]", [&] { values.push_back(Number<int64_t>()); });
    return values;
  }

  AttrValue ParseValue(AttrKind kind) {
    switch (kind) {
      case AttrKind::kInt:
        return Number<int64_t>();
      case AttrKind::kFloat:
        return Number<float>();
      case AttrKind::kBool:
        return Word() == "true";
      case AttrKind::kType:
        return ParseDType(Word()).value_or(DType::kInvalid);
      case AttrKind::kString: {
        Expect("'");
        std::string text(Prefix(rest_.find('\'')));
        Expect("'");
        return text;
      }
      case AttrKind::kShape:
        return Take("unknown") ? Shape::Unknown() : Shape(ParseInts());
      case AttrKind::kIntList:
        return ParseInts();
      case AttrKind::kFloatList: {
        std::vector<float> values;
        List("[", "]", [&] { values.push_back(Number<float>()); });
        return values;
      }
      default:
        Check(IsList(kind), "an attr of type {} cannot have a default", kind);
        Expect("[]");
        return AttrValue::EmptyList(kind);
    }
  }

  std::string_view rest_;
  Signature signature_;
};

}  // namespace

Signature ParseSignature(std::string_view text) {
  try {
    return Parser(text).Parse();
  } catch (const Error& error) {
    Fail(Code::kInternal, "bad op signature \"{}\": {}", text, error.what());
  }
}

}  // namespace capstan
