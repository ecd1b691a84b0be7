#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/tensor.h"
#include "formats/files/file.h"

namespace capstan::testing {

// A new directory, deleted with its contents.
class TemporaryDirectory {
 public:
  TemporaryDirectory();
  TemporaryDirectory(const TemporaryDirectory&) = delete;
  TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;
  ~TemporaryDirectory() {
    Attempt([&] { RemoveTree(path_); });
  }

  const std::string& path() const { return path_; }
  std::string operator/(const std::string& name) const { return JoinPath(path_, name); }

 private:
  std::string path_;
};

inline std::string TestFile(const std::string& name) { return JoinPath(CAPSTAN_TESTS_DIR, name); }
std::string Contents(const std::string& path);
void SetContents(const std::string& path, std::string_view contents);

Tensor Texts(const std::vector<std::string>& texts);
std::vector<std::string> TextsOf(const Tensor& tensor);

// The code of the Error that `body` throws, or kOk.
Code CodeOf(const std::function<void()>& body);

}  // namespace capstan::testing
