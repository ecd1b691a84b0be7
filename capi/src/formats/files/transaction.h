#pragma once

#include <chrono>
#include <set>
#include <string>
#include <vector>

#include "formats/files/file.h"
#include "formats/files/staging.h"

namespace capstan {

// Changes several files of a directory at once. Whenever a call fails or the process dies, and
// however many save at once, a Snapshot finds all the files of one save. It needs neither locks nor
// links; staging.h tells how.
//
// Where there are symbolic links, readers that know nothing of this, such as TensorFlow, find one
// whole save too: for a moment each name is a link through `current`, which one rename switches.
class Transaction {
 public:
  // Creates the directory if need be.
  explicit Transaction(const std::string& directory);
  Transaction(const Transaction&) = delete;
  Transaction& operator=(const Transaction&) = delete;
  // Unless it was committed, everything is left as it was found.
  ~Transaction();

  const std::string& directory() const { return staging_.directory(); }
  // Where to write and sync the file that is to be `name` in the directory. Its parents are made.
  std::string Stage(const std::string& name) const;
  // A folder for files that are not part of the save.
  std::string Scratch() const;
  // Deletes a file with the commit, unless a new one has its name.
  void Remove(std::string name) { removed_.insert(std::move(name)); }
  void Commit();

  // How long another saver may keep its turn before its save is ended. For tests.
  static void SetPatience(std::chrono::milliseconds patience);

 private:
  bool TryToTakeTurn() const;
  void TakeTurn() const;
  void SetAside(const std::string& name, bool has_links) const;
  void PutLink(const std::string& target, const std::string& path) const;
  void Replace(const std::vector<std::string>& added);
  void End() noexcept;

  Staging staging_;
  std::set<std::string> removed_;
  std::vector<std::string> made_;  // Directories.
};

}  // namespace capstan
