#pragma once

#include <google/protobuf/struct.pb.h>

#include <functional>
#include <string>
#include <vector>

#include "formats/files/file.h"
#include "support/catch.h"
#include "support/programs.h"
#include "support/tensors.h"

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

// The corpus's expected.json files, by way of the JSON parser that protobuf has.
using Json = google::protobuf::Value;
Json ReadJson(const std::string& path);
inline const Json& At(const Json& object, std::string_view key) {
  return object.struct_value().fields().at(std::string(key));
}
inline const auto& Items(const Json& array) { return array.list_value().values(); }
Tensor TensorOf(const Json& tensor);

}  // namespace capstan::testing
