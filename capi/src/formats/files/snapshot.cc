#include "formats/files/snapshot.h"

#include <algorithm>
#include <chrono>
#include <exception>
#include <thread>

#include "formats/files/staging.h"

namespace capstan {

Snapshot::Snapshot(std::string directory) : directory_(std::move(directory)) {
  const std::string turn = JoinPath(directory_, kTurnFolder);
  for (const Staging& save : Staging::Among(directory_, NamesIn(turn))) {
    if (save.HasHappened()) continue;
    set_aside_ = FilesUnder(save.Path("old"));
    absent_ = FilesUnder(save.Path("absent"));
    if (set_aside_.empty() && absent_.empty()) continue;
    staging_ = save.Path();
    return;
  }
}

void Snapshot::Read(const std::string& directory, const std::vector<std::string>& anchors,
                    const std::function<void(const Snapshot&)>& open) {
  const auto look_at_anchors = [&] {
    std::vector<std::optional<os::FileStatus>> found(anchors.size());
    for (size_t i = 0; i < anchors.size(); ++i)
      found[i] = StatusOf(JoinPath(directory, anchors[i]));
    return found;
  };
  constexpr int kMostAttempts = 2000;
  for (int attempt = 0; attempt < kMostAttempts; ++attempt) {
    // The anchors are looked at first and last, so that a save which either snapshot misses shows.
    const auto before = look_at_anchors();
    const Snapshot snapshot(directory);
    std::exception_ptr failure;
    try {
      open(snapshot);
    } catch (const Error&) {
      failure = std::current_exception();
    }
    if (Snapshot(directory) == snapshot && look_at_anchors() == before) {
      if (failure) std::rethrow_exception(failure);
      return;
    }
    std::this_thread::sleep_for(std::chrono::microseconds(10 * attempt));
  }
  Fail(Code::kAborted, "the files in '{}' changed each time that they were opened", directory);
}

std::string Snapshot::Locate(const std::string& name) const {
  std::string path = JoinPath(directory_, name);
  if (std::ranges::binary_search(absent_, name)) return JoinPath(staging_, "old/" + name);
  if (!std::ranges::binary_search(set_aside_, name)) return path;
  std::string earlier = JoinPath(staging_, "old/" + name);
  if (!IsOfKind(earlier, os::FileStatus::Kind::kLink)) return earlier;
  // A relative link means what it meant in its own place.
  std::string target;
  CheckPath(os::ReadLink(earlier, target), "read", earlier);
  return os::IsAbsolute(target) ? target : JoinPath(DirectoryOf(path), target);
}

std::set<std::string> Snapshot::FilesIn(const std::string& folder) const {
  std::set<std::string> names;
  for (const std::string& name : FilesUnder(JoinPath(directory_, folder + "/"))) {
    names.insert(JoinPath(folder, name));
  }
  for (const std::string& name : set_aside_) {
    if (IsWithin(name, folder)) names.insert(name);
  }
  for (const std::string& name : absent_) names.erase(name);
  return names;
}

}  // namespace capstan
