#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace capstan {

// Whether one name fits a pattern of `*`, `?`, `[a-z]` and `[!a-z]` or `[^a-z]`. A backslash makes
// the next character stand for itself.
bool MatchesGlob(std::string_view pattern, std::string_view name);

// The sorted paths of the files and directories that fit a pattern, whose wildcards may be at any
// level and never match a slash. As in TensorFlow, a relative pattern with a wildcard in its first
// part gives paths that begin with "./".
std::vector<std::string> MatchingPaths(std::string_view pattern);

}  // namespace capstan
