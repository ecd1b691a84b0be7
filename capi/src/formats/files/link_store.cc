#include "formats/files/link_store.h"

#include <algorithm>

#include "formats/files/path.h"

namespace capstan {
namespace {

// git-annex goes deepest, with Xx/Yy/KEY/KEY.
constexpr int kMostBucketLevels = 3;

// Whether the folder is named as stores name theirs: by a hash or a piece of one, or for its file.
bool IsBucket(const std::string& folder, const std::string& file) {
  constexpr size_t kShortestHash = 16;
  const std::string name = BaseNameOf(folder);
  size_t run = 0;
  size_t longest_run = 0;
  for (const char c : name) {
    run = (c >= '0' && c <= '9') || (c >= 'a' && c <= 'f') ? run + 1 : 0;
    longest_run = std::max(longest_run, run);
  }
  return name.size() <= 2 || longest_run == name.size() || longest_run >= kShortestHash ||
         name == BaseNameOf(file);
}

}  // namespace

bool LinkStore::IsInStoreOfRepository(const std::string& real) const {
  for (const char* store : {"/.git/annex/objects/", "/.dvc/cache/"}) {
    const size_t at = real.find(store);
    if (at != real.npos && IsWithin(directory_, real.substr(0, at))) return true;
  }
  return false;
}

bool LinkStore::IsFiledLikeMainFile(const std::string& real) const {
  std::string folder = DirectoryOf(real);
  std::string main_folder = DirectoryOf(main_file_);
  for (int level = 0; folder != main_folder; ++level) {
    if (level == kMostBucketLevels || !IsBucket(folder, real) ||
        !IsBucket(main_folder, main_file_)) {
      return false;
    }
    folder = DirectoryOf(folder);
    main_folder = DirectoryOf(main_folder);
  }
  // A folder that holds the model is where it was unpacked, among its owner's other files.
  return !IsWithin(directory_, folder);
}

bool LinkStore::Admits(const std::string& name, const std::string& real) const {
  if (IsWithin(real, directory_) || IsInStoreOfRepository(real)) return true;
  if (IsWithin(main_file_, directory_)) return false;
  return real == JoinPath(DirectoryOf(main_file_), name) || IsFiledLikeMainFile(real);
}

std::string LinkStore::Resolve(const std::string& name, const std::string& location) const {
  RequireLinkTarget(location);
  std::string real = RealPath(location);
  if (!Admits(name, real)) {
    Fail(Code::kPermissionDenied,
         "'{}' leads to '{}', outside the model's directory and its store. If that is meant, "
         "replace the link with a copy",
         JoinPath(directory_, name), real);
  }
  return real;
}

void RequireLinkTarget(const std::string& path) {
  std::string target;
  if (Exists(path) || os::ReadLink(path, target)) return;
  Fail(Code::kNotFound,
       "'{}' is a link to '{}', which is not there. Fetch the contents, as with 'git annex get' or "
       "'dvc pull'",
       path, target);
}

}  // namespace capstan
