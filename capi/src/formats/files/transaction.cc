#include "formats/files/transaction.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <thread>

#include "formats/files/confinement.h"

namespace capstan {
namespace {

using Clock = std::chrono::steady_clock;
using Kind = os::FileStatus::Kind;

constexpr char kNewFiles[] = "work/new";

std::atomic<std::chrono::milliseconds> turn_patience{std::chrono::seconds(30)};

// The folders that the names are in, at every level, outermost first.
template <typename Names>
std::set<std::string> FoldersOf(const Names& names) {
  std::set<std::string> folders = {""};
  for (std::string name : names) {
    while (name = DirectoryOf(name), name != ".") folders.insert(name);
  }
  return folders;
}

void SyncFolders(const std::string& root, const std::set<std::string>& folders) {
  for (const std::string& folder : folders) SyncDirectory(JoinPath(root, folder));
}

void Rename(const std::string& from, const std::string& to) {
  CheckPath(os::Rename(from, to), "replace", to);
}

// False where the file system has no such links.
bool CheckLink(std::error_code error, const std::string& path) {
  if (error == std::errc::operation_not_supported) return false;
  CheckPath(error, "create", path);
  return true;
}

Staging BeginIn(const std::string& directory) {
  Confinement::Require(directory, Confinement::Access::kReadAndWrite);
  return Staging::Begin(directory);
}

}  // namespace

void Transaction::SetPatience(std::chrono::milliseconds patience) { turn_patience = patience; }

Transaction::Transaction(const std::string& directory) : staging_(BeginIn(directory)) {
  try {
    MakeDirectories(directory, &made_);
    for (const Staging& other : Staging::Among(directory, NamesIn(directory))) {
      // It may be another user's. If it holds the turn, taking that will report why it stays.
      Attempt([&] {
        if (other.IsAbandoned()) other.Settle();
      });
    }
    CheckPath(os::MakeDirectory(staging_.Path()), "write in", directory);
    File::Create(staging_.Path("pending")).Close();
  } catch (...) {
    End();
    throw;
  }
}

Transaction::~Transaction() { End(); }

void Transaction::End() noexcept {
  // What stays after a few tries is harmless, and goes with the next save.
  const auto persist = [](const auto& body) { Attempt(body) || Attempt(body) || Attempt(body); };
  persist([&] { staging_.Settle(); });
  for (; !made_.empty(); made_.pop_back()) persist([&] { RemoveEmptyDirectory(made_.back()); });
  staging_.Leave();
}

std::string Transaction::Stage(const std::string& name) const {
  std::string path = JoinPath(staging_.Path(kNewFiles), name);
  MakeDirectories(DirectoryOf(path));
  return path;
}

std::string Transaction::Scratch() const {
  std::string path = staging_.Path("work/scratch");
  MakeDirectories(path);
  return path;
}

bool Transaction::TryToTakeTurn() const {
  const std::string turn = JoinPath(directory(), kTurnFolder);
  const std::error_code error = os::MakeDirectory(turn);
  if (error == std::errc::file_exists) return false;
  CheckPath(error, "write in", directory());
  // While it was empty, another saver may have deleted it, and a third made it again.
  if (CheckPathIfPresent(os::MakeDirectory(JoinPath(turn, staging_.name())), "write in", turn) &&
      NamesIn(turn) == std::vector{staging_.name()}) {
    return true;
  }
  staging_.GiveUpTurn();
  return false;
}

void Transaction::TakeTurn() const {
  const std::string turn = JoinPath(directory(), kTurnFolder);
  std::map<std::string, Clock::time_point> first_seen;
  while (!TryToTakeTurn()) {
    // Uneven, so that two savers do not keep getting in each other's way.
    const auto jitter = Clock::now().time_since_epoch().count() % 1000;
    std::this_thread::sleep_for(std::chrono::microseconds(500 + jitter));
    if (const auto status = StatusOf(turn); status && status->kind != Kind::kDirectory) {
      FailOnPath("write in", turn, std::make_error_code(std::errc::not_a_directory));
    }
    for (const std::string& name : NamesIn(turn)) {
      const std::vector<Staging> holder = Staging::Among(directory(), {name});
      const Clock::time_point since = first_seen.try_emplace(name, Clock::now()).first->second;
      if (holder.empty()) {
        RemoveTree(JoinPath(turn, name));
      } else if (Clock::now() - since >= turn_patience.load() || holder[0].IsAbandoned()) {
        holder[0].Settle();
      }
    }
    RemoveEmptyDirectory(turn);
  }
}

void Transaction::PutLink(const std::string& target, const std::string& path) const {
  const std::string link = staging_.Path("work/link");
  CheckPath(os::MakeSymbolicLink(target, link), "replace", path);
  Rename(link, path);
}

void Transaction::SetAside(const std::string& name, bool has_links) const {
  const std::string path = JoinPath(directory(), name);
  const std::string earlier = staging_.Path("old/" + name);
  const std::optional<os::FileStatus> status = StatusOf(path);
  if (!status) return File::Create(staging_.Path("absent/" + name)).Close();
  if (status->kind == Kind::kDirectory) {
    FailOnPath("replace", path, std::make_error_code(std::errc::is_a_directory));
  }
  // A hard link leaves the name in place, for other programs' readers.
  if (has_links && status->kind == Kind::kRegular &&
      CheckLink(os::MakeHardLink(path, earlier), earlier)) {
    return;
  }
  CheckPath(os::Rename(path, earlier), "replace", path);
}

void Transaction::Replace(const std::vector<std::string>& added) {
  for (const std::string& name : added) removed_.erase(name);
  std::erase_if(removed_, [&](const auto& name) { return !StatusOf(JoinPath(directory(), name)); });
  std::vector<std::string> names = added;
  names.insert(names.end(), removed_.begin(), removed_.end());
  const std::set<std::string> folders = FoldersOf(names);
  for (const std::string& name : names) staging_.RequireOwnFolders(name);
  for (const std::string& folder : folders) MakeDirectories(JoinPath(directory(), folder), &made_);
  for (const std::string& made : made_) SyncDirectory(DirectoryOf(made));

  const std::string current = staging_.Path("current");
  const bool has_links = CheckLink(os::MakeSymbolicLink("old", current), current);
  // After a power cut, whoever finds a name changed must also find the way back.
  for (const std::string& folder :
       {staging_.Path(), JoinPath(directory(), kTurnFolder), directory()}) {
    SyncDirectory(folder);
  }
  for (const std::string& name : names) SetAside(name, has_links);
  SyncFolders(staging_.Path("old"), folders);
  SyncFolders(staging_.Path("absent"), folders);

  if (has_links) {
    for (const std::string& name : names) {
      // Relative, so that the directory may be moved or copied in any state.
      std::string up;
      for (auto depth = std::ranges::count(name, '/'); depth > 0; --depth) up += "../";
      PutLink(fmt::format("{}{}/current/{}", up, staging_.name(), name),
              JoinPath(directory(), name));
    }
    PutLink(kNewFiles, current);
    for (const std::string& name : removed_) {
      Rename(JoinPath(directory(), name), staging_.Path("work/link"));
    }
  }
  for (const std::string& name : added) {
    Rename(JoinPath(staging_.Path(kNewFiles), name), JoinPath(directory(), name));
  }
  SyncFolders(directory(), folders);
}

void Transaction::Commit() {
  const std::string pending = staging_.Path("pending");
  const std::string placed = staging_.Path("placed");
  const auto require_pending = [&] {
    if (Exists(pending)) return;
    Fail(Code::kAborted, "the save in '{}' stalled, and another saver there ended it", directory());
  };
  try {
    const std::vector<std::string> added = FilesUnder(staging_.Path(kNewFiles));
    if (added.empty()) MakeDirectories(staging_.Path(kNewFiles));
    std::set<std::string> folders = FoldersOf(added);
    folders.merge(FoldersOf(removed_));
    // Never later: that could bring back a folder which another saver has deleted to stop this one.
    for (const std::string& folder : folders) {
      MakeDirectories(JoinPath(staging_.Path("old"), folder));
      MakeDirectories(JoinPath(staging_.Path("absent"), folder));
    }
    TakeTurn();
    require_pending();
    Replace(added);
    Rename(pending, placed);
  } catch (const Error& error) {
    if (error.code() == Code::kNotFound) require_pending();
    throw;
  }
  // If the folder is gone, another saver has kept this save and tidied up after it.
  const std::error_code error = os::SyncDirectory(staging_.Path());
  if (error && error != std::errc::no_such_file_or_directory) {
    Attempt([&] { RemoveFile(placed); });
    FailOnPath("write", directory(), error);
  }
  made_.clear();
}

}  // namespace capstan
