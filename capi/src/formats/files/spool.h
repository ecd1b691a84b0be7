#pragma once

#include "formats/files/file.h"

namespace capstan {

// Holds bytes that are written once and then read in any order: a few in memory, and more in a
// temporary file.
class Spool {
 public:
  explicit Spool(int64_t size) : file_(size > kMostInMemory ? File::Temporary() : File()) {}

  void Append(std::string_view bytes) {
    if (file_) return file_.Append(bytes);
    held_ += bytes;
  }

  // `path` is for errors.
  File Finish(std::string path) {
    if (!file_) return File::InMemory(std::move(path), std::move(held_));
    return File::ReadBy(
        std::move(path), file_.Size(),
        [file = file_](int64_t at, char* out, size_t size) { file.ReadAt(at, out, size); });
  }

 private:
  static constexpr int64_t kMostInMemory = 16 << 20;

  File file_;
  std::string held_;
};

}  // namespace capstan
