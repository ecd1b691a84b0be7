#pragma once

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "formats/files/file.h"

namespace capstan {

// The files of a directory as its last finished Transaction left them, even while another runs or
// after one was killed. It writes nothing and holds up no saver.
class Snapshot {
 public:
  // Calls `open` until no save has come between the start and the end of a call, so `open` should
  // be quick. Every save that matters replaces one of `anchors`.
  static void Read(const std::string& directory, const std::vector<std::string>& anchors,
                   const std::function<void(const Snapshot&)>& open);

  // Where the file `name` is, or a path with nothing at it if there is none.
  std::string Locate(const std::string& name) const;
  // The files in a folder of the directory, at any depth, with the folder's name in front.
  std::set<std::string> FilesIn(const std::string& folder) const;

  bool operator==(const Snapshot&) const = default;

 private:
  explicit Snapshot(std::string directory);

  std::string directory_;
  // Of a save that has begun and has not happened.
  std::string staging_;
  std::vector<std::string> set_aside_;
  std::vector<std::string> absent_;
};

}  // namespace capstan
