#include "nn/catalog/arguments.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <limits>

#include "nn/catalog/bounds.h"
#include "nn/catalog/choice.h"

namespace capstan::nn {
namespace {

std::string_view Trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \n"), text.size()));
  return text.substr(0, text.find_last_not_of(" \n") + 1);
}

// Cuts at the commas that are outside brackets.
std::vector<std::string_view> Items(std::string_view text) {
  std::vector<std::string_view> items;
  if (Trimmed(text).empty()) return items;
  size_t start = 0;
  bool in_brackets = false;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '[' || text[i] == ']') in_brackets = text[i] == '[';
    if (text[i] != ',' || in_brackets) continue;
    items.push_back(Trimmed(text.substr(start, i - start)));
    start = i + 1;
  }
  items.push_back(Trimmed(text.substr(start)));
  return items;
}

template <typename T>
T Number(const Parameter& parameter, std::string_view text) {
  T number = 0;
  const char* const end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(std::to_address(text.begin()), end, number);
  Check(error == std::errc() && stop == end, "{} must be {}, got '{}'", parameter.name,
        std::is_integral_v<T> ? "an integer" : "a number", text);
  for (const std::string& bound : parameter.bounds) RequireBound(parameter.name, bound, number);
  Check(std::isfinite(number), "{} must be finite, got {}", parameter.name, number);
  Check((parameter.kind != "int" && !parameter.kind.starts_with("size")) ||
            std::abs(static_cast<double>(number)) <= std::numeric_limits<int32_t>::max(),
        "{} must fit in 32 bits, got {}", parameter.name, number);
  return number;
}

template <typename List>
List Numbers(const Parameter& parameter, std::string_view text) {
  Check(text.starts_with('[') && text.ends_with(']'), "{} must be a list in brackets, got '{}'",
        parameter.name, text);
  List numbers;
  for (const std::string_view item : Items(text.substr(1, text.size() - 2))) {
    numbers.push_back(Number<std::decay_t<decltype(numbers[0])>>(parameter, item));
  }
  return numbers;
}

Dims Size(const Parameter& parameter, std::string_view text) {
  const size_t rank = parameter.kind == "size3" ? 3 : 2;
  if (!text.starts_with('[')) {
    Dims sides(rank, Number<int64_t>(parameter, text));
    return sides;
  }
  Dims sides = Numbers<Dims>(parameter, text);
  Check(sides.size() == rank, "{} must be {}a height and a width, got {}", parameter.name,
        rank == 3 ? "a depth, " : "", sides);
  return sides;
}

Value Parse(const Parameter& parameter, std::string_view text) {
  const std::string& kind = parameter.kind;
  if (kind == "int" || kind == "long") return Number<int64_t>(parameter, text);
  if (kind == "float") return Number<double>(parameter, text);
  if (kind == "size" || kind == "size3") return Size(parameter, text);
  if (kind == "list(long)") return Numbers<Dims>(parameter, text);
  if (kind == "list(float)") return Numbers<std::vector<double>>(parameter, text);
  if (kind == "bool") {
    Check(IsSameWord(text, "true") || IsSameWord(text, "false"),
          "{} must be true or false, got '{}'", parameter.name, text);
    return IsSameWord(text, "true");
  }
  if (kind == "type") {
    for (const DType dtype : kAnyDType.Members()) {
      if (IsSameWord(text, ToString(dtype))) return dtype;
    }
    Fail(Code::kInvalidArgument, "{} must be a dtype, got '{}'", parameter.name, text);
  }
  const Choice& choice = Catalog<Choice>::Find(kind);
  return choice.options[choice.IndexOf(text)].name;
}

Parameter ParseParameter(std::string_view text, const std::vector<Parameter>& earlier) {
  const auto take_word = [&] {
    const std::string_view word = text.substr(0, text.find(' '));
    text = Trimmed(text.substr(word.size()));
    return std::string(word);
  };
  Parameter parameter{take_word(), take_word()};
  Check(parameter.name.ends_with(':'), "expected a colon after '{}'", parameter.name);
  parameter.name.pop_back();
  while (text.starts_with('<') || text.starts_with('>')) {
    parameter.bounds.push_back(take_word());
    parameter.bounds.back() += take_word();
  }
  if (text.empty()) return parameter;
  Check(take_word() == "=", "expected a default for '{}'", parameter.name);
  if (std::ranges::find(earlier, text, &Parameter::name) != earlier.end()) {
    parameter.default_from = text;
  } else if (text == "none") {
    parameter.default_value = std::string(text);
  } else {
    parameter.default_value = Parse(parameter, text);
  }
  return parameter;
}

}  // namespace

Description::Description(std::string_view signature, std::string_view documentation)
    : name(signature.substr(0, signature.find('('))), doc(documentation) {
  if (name.size() == signature.size()) return;
  const std::string_view list = signature.substr(name.size() + 1);
  for (const std::string_view item : Items(list.substr(0, list.size() - 1))) {
    parameters.push_back(ParseParameter(item, parameters));
  }
}

Arguments::Arguments(const Description& entry, std::string_view text)
    : entry_(&entry), values_(entry.parameters.size()) {
  const std::vector<Parameter>& parameters = entry.parameters;
  try {
    for (const std::string_view item : Items(text)) {
      const size_t equals = item.find('=');
      Check(equals != item.npos, "expected name=value, got '{}'", item);
      const std::string_view name = Trimmed(item.substr(0, equals));
      const auto parameter = std::ranges::find(parameters, name, &Parameter::name);
      Check(parameter != parameters.end(), "there is no argument '{}'", name);
      Value& value = values_[parameter - parameters.begin()];
      Check(value.index() == 0, "{} is given twice", name);
      value = Parse(*parameter, Trimmed(item.substr(equals + 1)));
    }
    for (size_t i = 0; i < values_.size(); ++i) {
      const Parameter& parameter = parameters[i];
      if (values_[i].index() != 0) continue;
      values_[i] =
          parameter.default_from.empty() ? parameter.default_value : Find(parameter.default_from);
      Check(values_[i].index() != 0, "{} is missing", parameter.name);
    }
  } catch (Error& error) {
    error.Prefix(entry.name);
    throw;
  }
}

const Value& Arguments::Find(std::string_view name) const {
  for (size_t i = 0; i < values_.size(); ++i) {
    if (entry_->parameters[i].name == name) return values_[i];
  }
  Fail(Code::kInternal, "{} has no argument '{}'", entry_->name, name);
}

std::optional<int64_t> Arguments::OptionalInt(std::string_view name) const {
  const auto* value = std::get_if<int64_t>(&Find(name));
  return value != nullptr ? std::optional(*value) : std::nullopt;
}

std::string Arguments::Text(size_t first) const {
  std::string text;
  for (size_t i = first; i < values_.size(); ++i) {
    text += fmt::format("{}{}={}", i > first ? ", " : "", entry_->parameters[i].name,
                        TextOf(values_[i]));
  }
  return fmt::format("{}({})", entry_->name, text);
}

std::string TextOf(const Value& value) {
  return std::visit(
      []<typename T>(const T& held) -> std::string {
        if constexpr (std::is_same_v<T, std::monostate>) {
          return "";
        } else if constexpr (std::is_same_v<T, Dims> || std::is_same_v<T, std::vector<double>>) {
          std::string text;
          for (const auto number : held)
            text += fmt::format("{}{}", text.empty() ? "" : ",", number);
          return "[" + text + "]";
        } else {
          return fmt::format("{}", held);
        }
      },
      value);
}

bool IsSameWord(std::string_view a, std::string_view b) {
  const auto take_letter = [](std::string_view& text) {
    text.remove_prefix(std::min(text.find_first_not_of('_'), text.size()));
    if (text.empty()) return -1;
    const int letter = static_cast<unsigned char>(text[0]);
    text.remove_prefix(1);
    return letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter;
  };
  while (!a.empty() || !b.empty()) {
    if (take_letter(a) != take_letter(b)) return false;
  }
  return true;
}

}  // namespace capstan::nn
