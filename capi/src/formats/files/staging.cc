#include "formats/files/staging.h"

#include <algorithm>
#include <charconv>
#include <chrono>
#include <mutex>
#include <set>

#include "formats/files/crc32c.h"
#include "formats/files/path.h"
#include "platform/process.h"

namespace capstan {
namespace {

using Kind = os::FileStatus::Kind;

// A name goes on with the machine, the process, the time and a count.
constexpr std::string_view kPrefix = ".capstan-save-";
constexpr int kDashesInName = 5;
constexpr std::chrono::nanoseconds kLongestIdle = std::chrono::hours(1);

struct OwnFolders {
  std::mutex mutex;
  std::set<std::string> in_use;
  int64_t count = 0;
};

OwnFolders& Own() {
  static auto* const own = new OwnFolders;
  return *own;
}

int64_t Now() {
  return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

std::string PrefixOfThisMachine() {
  return fmt::format("{}{:08x}-", kPrefix, Crc32c(os::ProcessIdSpace()));
}

// Returns whether it is gone, as it is unless it holds a file.
bool RemoveEmptyTree(const std::string& path) {
  if (RemoveEmptyDirectory(path)) return true;
  for (const std::string& name : NamesIn(path)) {
    if (IsOfKind(JoinPath(path, name), Kind::kDirectory)) RemoveEmptyTree(JoinPath(path, name));
  }
  return RemoveEmptyDirectory(path);
}

// Has `take` move or delete each file, until the folder is gone and nothing can enter it.
template <typename Take>
void Drain(const std::string& folder, const Take& take) {
  constexpr int kMostPasses = 1000;
  for (int pass = 0; IsOfKind(folder, Kind::kDirectory) && !RemoveEmptyTree(folder); ++pass) {
    if (pass == kMostPasses) {
      FailOnPath("delete", folder, std::make_error_code(std::errc::directory_not_empty));
    }
    for (const std::string& name : FilesUnder(folder)) take(name, JoinPath(folder, name));
  }
}

}  // namespace

Staging Staging::Begin(std::string directory) {
  std::string name = fmt::format("{}{}-{:x}-", PrefixOfThisMachine(), ProcessId(), Now());
  const std::lock_guard lock(Own().mutex);
  name += std::to_string(Own().count++);
  Own().in_use.insert(name);
  return {std::move(directory), std::move(name)};
}

void Staging::Leave() const noexcept {
  const std::lock_guard lock(Own().mutex);
  Own().in_use.erase(name_);
}

std::vector<Staging> Staging::Among(const std::string& directory,
                                    const std::vector<std::string>& names) {
  std::vector<Staging> found;
  for (const std::string& name : names) {
    if (name.starts_with(kPrefix) && std::ranges::count(name, '-') == kDashesInName) {
      found.emplace_back(directory, name);
    }
  }
  return found;
}

std::string Staging::Path(std::string_view part) const {
  const std::string folder = JoinPath(directory_, name_);
  return part.empty() ? folder : JoinPath(folder, part);
}

// In the order of the renames, so that one between the two looks is not missed.
bool Staging::HasHappened() const { return Exists(Path("placed")) || Exists(Path("kept")); }

bool Staging::IsAbandoned() const {
  if (const std::string prefix = PrefixOfThisMachine(); name_.starts_with(prefix)) {
    int process = 0;
    std::from_chars(name_.data() + prefix.size(), name_.data() + name_.size(), process);
    if (process == ProcessId()) {
      const std::lock_guard lock(Own().mutex);
      return !Own().in_use.contains(name_);
    }
    if (process <= 0 || !os::IsRunning(process)) return true;
  }
  std::vector<std::string> parts = FilesUnder(Path());
  parts.emplace_back();
  return std::ranges::none_of(parts, [&](const std::string& part) {
    const std::optional<os::FileStatus> status = StatusOf(Path(part));
    return status && status->written > Now() - kLongestIdle.count();
  });
}

void Staging::RequireOwnFolders(const std::string& name) const {
  for (std::string folder = DirectoryOf(name); folder != "."; folder = DirectoryOf(folder)) {
    const std::string path = JoinPath(directory_, folder);
    if (IsOfKind(path, Kind::kLink)) {
      Fail(Code::kFailedPrecondition, "cannot save into '{}', which is a symbolic link", path);
    }
  }
}

void Staging::Undo() const {
  // First, so that a saver which is still running can place no more.
  RemoveTree(Path("work"));
  std::set<std::string> changed;
  const auto place_of = [&](const std::string& name) {
    RequireOwnFolders(name);
    std::string path = JoinPath(directory_, name);
    changed.insert(DirectoryOf(path));
    return path;
  };
  Drain(Path("absent"), [&](const std::string& name, const std::string& marker) {
    // Deleting it where it is could hit the file of a later save.
    RenameIfPresent(place_of(name), marker);
    RemoveFile(marker);
  });
  Drain(Path("old"), [&](const std::string& name, const std::string& earlier) {
    const std::string path = place_of(name);
    MakeDirectories(DirectoryOf(path));
    // Renaming one hard link over another of the same file leaves both.
    if (RenameIfPresent(earlier, path)) RemoveFile(earlier);
  });
  // A disk that cannot sync may be the reason for undoing, and the files are back either way.
  for (const std::string& folder : changed) Attempt([&] { SyncDirectory(folder); });
}

void Staging::Settle() const {
  if (IsOfKind(Path(), Kind::kDirectory)) {
    RemoveFile(Path("pending"));
    RenameIfPresent(Path("placed"), Path("kept"));
    if (Exists(Path("kept"))) {
      GiveUpTurn();
      // Before the marker, without which they would be put back.
      RemoveTree(Path("old"));
      RemoveTree(Path("absent"));
    } else {
      Undo();
    }
  }
  GiveUpTurn();
  RemoveTree(Path());
}

void Staging::GiveUpTurn() const {
  const std::string turn = JoinPath(directory_, kTurnFolder);
  RemoveTree(JoinPath(turn, name_));
  RemoveEmptyDirectory(turn);
}

}  // namespace capstan
