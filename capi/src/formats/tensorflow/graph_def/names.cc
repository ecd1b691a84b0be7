#include "formats/tensorflow/graph_def/names.h"

#include <algorithm>

namespace capstan {
namespace {

bool IsSmallLetter(char c) { return c >= 'a' && c <= 'z'; }
bool IsCapital(char c) { return c >= 'A' && c <= 'Z'; }
bool IsLetterOrDigit(char c) { return IsSmallLetter(c) || IsCapital(c) || (c >= '0' && c <= '9'); }

}  // namespace

std::string ValidNodeName(std::string_view name) {
  const auto can_start = [](char c) { return IsLetterOrDigit(c) || c == '.'; };
  std::string valid = !name.empty() && can_start(name[0]) ? "" : "op";
  for (const char c : name) valid += can_start(c) || c == '/' || c == '-' || c == '>' ? c : '_';
  return valid;
}

std::string ParameterName(std::string_view name) {
  std::string plain;
  for (const char c : name) {
    plain += IsCapital(c) ? static_cast<char>(c - 'A' + 'a') : IsLetterOrDigit(c) ? c : '_';
  }
  plain.erase(plain.begin(), std::ranges::find_if(plain, IsSmallLetter));
  return plain.empty() ? "unknown" : plain;
}

}  // namespace capstan
