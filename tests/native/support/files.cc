#include "support/files.h"

#include <atomic>

#include "core/tstring.h"
#include "platform/process.h"
#include "support/system.h"

namespace capstan::testing {

TemporaryDirectory::TemporaryDirectory() {
  static std::atomic<int> count = 0;
  std::error_code error;
  do {
    path_ = JoinPath(FolderForTemporaryFiles(),
                     fmt::format("capstan-test-{}-{}", ProcessId(), count++));
    error = os::MakeDirectory(path_);
  } while (error == std::errc::file_exists);
  CheckPath(error, "create", path_);
}

std::string Contents(const std::string& path) { return File::Open(path).ReadAll(1 << 30); }

void SetContents(const std::string& path, std::string_view contents) {
  MakeDirectories(DirectoryOf(path));
  File::Create(path).Append(contents);
}

Tensor Texts(const std::vector<std::string>& texts) {
  Tensor tensor = Tensor::Allocate(DType::kString, {std::ssize(texts)});
  for (size_t i = 0; i < texts.size(); ++i) tensor.data<TString>()[i] = std::string_view(texts[i]);
  return tensor;
}

std::vector<std::string> TextsOf(const Tensor& tensor) {
  std::vector<std::string> texts;
  for (const TString& text : tensor.elements<TString>()) texts.emplace_back(text.view());
  return texts;
}

Code CodeOf(const std::function<void()>& body) {
  try {
    body();
    return Code::kOk;
  } catch (const Error& error) {
    return error.code();
  }
}

}  // namespace capstan::testing
