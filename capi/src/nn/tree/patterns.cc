#include "nn/tree/patterns.h"

#include <algorithm>

namespace capstan::nn {

bool MatchesPattern(std::string_view pattern, std::string_view name) {
  size_t star = pattern.find('*');
  if (star == pattern.npos) return pattern == name;
  if (!name.starts_with(pattern.substr(0, star))) return false;
  name.remove_prefix(star);
  // The earliest place for each piece leaves the most for the others.
  for (pattern.remove_prefix(star + 1); (star = pattern.find('*')) != pattern.npos;
       pattern.remove_prefix(star + 1)) {
    const size_t at = name.find(pattern.substr(0, star));
    if (at == name.npos) return false;
    name.remove_prefix(at + star);
  }
  return name.ends_with(pattern);
}

bool Patterns::Match(std::string_view name) {
  bool found = false;
  for (size_t i = 0; i < patterns_.size(); ++i) {
    if (MatchesPattern(patterns_[i], name)) was_used_[i] = found = true;
  }
  return found;
}

const std::string* Patterns::Unused() const {
  const auto unused = std::find(was_used_.begin(), was_used_.end(), false);
  return unused != was_used_.end() ? &patterns_[unused - was_used_.begin()] : nullptr;
}

}  // namespace capstan::nn
