#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace capstan::nn {

// A * stands for any text, slashes included, and all else for itself.
bool MatchesPattern(std::string_view pattern, std::string_view name);

// Patterns that choose among names. One that chooses none is probably a slip.
class Patterns {
 public:
  explicit Patterns(std::vector<std::string> patterns)
      : patterns_(std::move(patterns)), was_used_(patterns_.size()) {}

  // Whether any matches.
  bool Match(std::string_view name);
  // The first that has matched nothing so far, or null.
  const std::string* Unused() const;

 private:
  std::vector<std::string> patterns_;
  std::vector<bool> was_used_;
};

}  // namespace capstan::nn
