#pragma once

#include <cstdint>
#include <string>

#include "formats/files/file.h"

namespace capstan {

// While one lives, this thread can reach no file outside `root`, by name or through a link. It
// guards the code that a model file asks us to run when it is loaded or saved.
class Confinement {
 public:
  enum class Access : uint8_t { kRead, kReadAndWrite };

  // Opening one of the paths in `held` gives that file, and does not go to the disk.
  Confinement(const std::string& root, Access access, const FileSources* held = nullptr);
  Confinement(const Confinement&) = delete;
  Confinement& operator=(const Confinement&) = delete;
  ~Confinement();

  static bool IsActive();
  // Fails with kPermissionDenied if this thread may not use the path so.
  static void Require(const std::string& path, Access access);
  // Null unless this thread's confinement holds the path.
  static const FileSource* Held(const std::string& path);

 private:
  std::string root_;
  Access access_;
  const FileSources* held_;
  const Confinement* outer_;
};

}  // namespace capstan
