#pragma once

#include <string>
#include <vector>

// The hidden folder of one save, as its saver, other savers and readers see it. It holds:
//
//   pending    A marker, renamed to `placed` when all files are in place, and then to `kept`. Until
//              it is `placed`, the save has not happened. Whoever deletes it ends the save.
//   work/new/  The new files.
//   old/       Each earlier file, put here before its name is touched.
//   absent/    A marker for each name that had no file.
//
// One saver at a time changes the directory: the one whose folder is named in kTurnFolder. That is
// no lock, since anybody can end a save that has stalled, and no harm comes of being wrong. Every
// step of a save moves a file into or out of its hidden folder, and so fails once that is gone.

namespace capstan {

inline constexpr char kTurnFolder[] = ".capstan-save-turn";

class Staging {
 public:
  Staging(std::string directory, std::string name)
      : directory_(std::move(directory)), name_(std::move(name)) {}

  // One with a name of its own, which counts as in use until Leave. It is not made yet.
  static Staging Begin(std::string directory);
  void Leave() const noexcept;
  // The hidden folders among these entries of a directory.
  static std::vector<Staging> Among(const std::string& directory,
                                    const std::vector<std::string>& names);

  const std::string& directory() const { return directory_; }
  const std::string& name() const { return name_; }
  std::string Path(std::string_view part = "") const;

  bool HasHappened() const;
  // Whether its process is known to have ended, or has written nothing for an hour.
  bool IsAbandoned() const;
  // Puts the earlier files back unless the save has happened, and deletes the folder. Any number of
  // processes may do this at once, and it may be tried again.
  void Settle() const;
  void GiveUpTurn() const;

  // Fails if the file `name` of the directory lies behind a link, which might lead anywhere.
  void RequireOwnFolders(const std::string& name) const;

 private:
  void Undo() const;

  std::string directory_;
  std::string name_;
};

}  // namespace capstan
