#include "formats/files/glob.h"

#include <algorithm>
#include <cstdint>
#include <optional>

#include "formats/files/confinement.h"
#include "formats/files/path.h"

namespace capstan {
namespace {

// Removes one UTF-8 character. As strings, characters compare in the order of their code points.
std::string_view TakeCharacter(std::string_view& text) {
  size_t size = 1;
  while (size < text.size() && (static_cast<uint8_t>(text[size]) & 0xC0) == 0x80) ++size;
  const std::string_view character = text.substr(0, size);
  text.remove_prefix(size);
  return character;
}

std::string_view TakeLiteral(std::string_view& pattern) {
  if (pattern.size() > 1 && pattern[0] == '\\') pattern.remove_prefix(1);
  return TakeCharacter(pattern);
}

// `pattern` starts with '['. Nothing, and no change, if the bracket is never closed.
std::optional<bool> TakeSet(std::string_view& pattern, std::string_view character) {
  std::string_view rest = pattern.substr(1);
  const bool is_negated = rest.starts_with('!') || rest.starts_with('^');
  if (is_negated) rest.remove_prefix(1);
  bool found = false;
  while (!rest.empty()) {
    const std::string_view low = TakeLiteral(rest);
    std::string_view high = low;
    if (rest.size() > 1 && rest[0] == '-' && rest[1] != ']') {
      rest.remove_prefix(1);
      high = TakeLiteral(rest);
    }
    found = found || (low <= character && character <= high);
    if (rest.starts_with(']')) {
      pattern = rest.substr(1);
      return found != is_negated;
    }
  }
  return std::nullopt;
}

// Removes an item other than '*', and says whether the character fits it.
bool TakeItem(std::string_view& pattern, std::string_view character) {
  if (pattern[0] == '[') {
    if (const std::optional<bool> fits = TakeSet(pattern, character)) return *fits;
  }
  const bool is_any = pattern[0] == '?';
  return TakeLiteral(pattern) == character || is_any;
}

void AppendMatches(const std::string& directory, std::string_view pattern,
                   std::vector<std::string>& paths) {
  Confinement::Require(directory, Confinement::Access::kRead);
  std::vector<std::string> names;
  const std::error_code error = os::List(directory, names);
  // A folder such as lost+found must not spoil a search of its neighbours.
  if (error == std::errc::permission_denied || error == std::errc::not_a_directory) return;
  if (!CheckPathIfPresent(error, "list", directory)) return;
  for (const std::string& name : names) {
    if (MatchesGlob(pattern, name)) paths.push_back(JoinPath(directory, name));
  }
}

}  // namespace

bool MatchesGlob(std::string_view pattern, std::string_view name) {
  // Only the last star ever needs to take more.
  std::optional<std::string_view> after_star;
  std::string_view unstarred;
  while (!name.empty()) {
    if (pattern.starts_with('*')) {
      pattern.remove_prefix(1);
      after_star = pattern;
      unstarred = name;
    } else if (pattern.empty() || !TakeItem(pattern, TakeCharacter(name))) {
      if (!after_star) return false;
      TakeCharacter(unstarred);
      pattern = *after_star;
      name = unstarred;
    }
  }
  return pattern.find_first_not_of('*') == pattern.npos;
}

std::vector<std::string> MatchingPaths(std::string_view pattern) {
  if (pattern.empty()) return {};
  const std::string local = LocalPath(pattern);
  const size_t wildcard = local.find_first_of("*?[\\");
  if (wildcard == local.npos) {
    Confinement::Require(local, Confinement::Access::kRead);
    return Exists(local) ? std::vector{local} : std::vector<std::string>();
  }
  const size_t fixed = local.rfind('/', wildcard) + 1;
  std::vector<std::string> paths = {fixed == 0 ? "." : local.substr(0, fixed)};
  for (size_t start = fixed, end = 0; start < local.size(); start = end + 1) {
    end = std::min(local.find('/', start), local.size());
    if (end == start) continue;
    const std::string_view part = std::string_view(local).substr(start, end - start);
    std::vector<std::string> matches;
    for (const std::string& path : paths) {
      if (part != "." && part != "..") {
        AppendMatches(path, part, matches);
      } else if (IsDirectory(path)) {
        matches.push_back(JoinPath(path, part));
      }
    }
    paths = std::move(matches);
  }
  std::ranges::sort(paths);
  return paths;
}

}  // namespace capstan
