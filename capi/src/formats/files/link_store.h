#pragma once

#include <string>

namespace capstan {

// Says where the links in a model's directory may lead. git-annex, DVC, download caches and build
// systems make each file a link into a store, but a link to any other file would give that away.
class LinkStore {
 public:
  // Both are real paths. The main file is the one that must parse as a model, so nobody can point
  // it at a place where they cannot write.
  LinkStore(std::string directory, std::string main_file)
      : directory_(std::move(directory)), main_file_(std::move(main_file)) {}

  // Whether the file or folder `name` of the directory may really be at `real`.
  bool Admits(const std::string& name, const std::string& real) const;
  // The real path of the file `name`, which is at `location`. Fails unless that is admitted.
  std::string Resolve(const std::string& name, const std::string& location) const;

 private:
  bool IsInStoreOfRepository(const std::string& real) const;
  bool IsFiledLikeMainFile(const std::string& real) const;

  std::string directory_;
  std::string main_file_;
};

// Fails, saying how to fetch the contents, if the path is a link to nothing.
void RequireLinkTarget(const std::string& path);

}  // namespace capstan
