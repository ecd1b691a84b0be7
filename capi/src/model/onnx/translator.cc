#include "model/onnx/translator.h"

#include <algorithm>

#include "model/onnx/held_integers.h"

namespace capstan::onnx {
namespace {

std::vector<std::string> WordsOf(std::string_view text) {
  constexpr std::string_view kBetween = ", .";
  std::vector<std::string> words;
  for (size_t end = 0, start = 0; (start = text.find_first_not_of(kBetween, end)) != text.npos;) {
    end = text.find_first_of(kBetween, start);
    words.emplace_back(text.substr(start, end - start));
  }
  return words;
}

}  // namespace

Translator::Translator(std::string_view signature, std::string_view /*doc*/) {
  const size_t open = signature.find('(');
  const size_t close = signature.find(')');
  const std::string_view parameters = signature.substr(open + 1, close - open - 1);
  name = signature.substr(0, open);
  inputs = WordsOf(parameters);
  is_variadic = parameters.ends_with("...");
  attributes = WordsOf(signature.substr(close + 1));
}

Values Translator::operator()(const NodeCall& call) const {
  if (takes_held_ || std::ranges::none_of(call.values(), IsHeld)) return translate_(call);
  return TranslateAroundHeld(*this, call);
}

}  // namespace capstan::onnx
