#include "formats/files.h"

#include <google/protobuf/util/json_util.h>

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

Json ReadJson(const std::string& path) {
  Json json;
  REQUIRE(google::protobuf::util::JsonStringToMessage(Contents(path), &json).ok());
  return json;
}

Tensor TensorOf(const Json& tensor) {
  Dims dims;
  for (const Json& dim : Items(At(tensor, "shape"))) {
    dims.push_back(static_cast<int64_t>(dim.number_value()));
  }
  Numbers numbers;
  std::vector<std::string> texts;
  for (const Json& value : Items(At(tensor, "values"))) {
    numbers.push_back(value.bool_value() ? 1 : value.number_value());
    texts.emplace_back();
    for (size_t i = 0; i < value.string_value().size(); i += 2) {
      texts.back() += static_cast<char>(std::stoi(value.string_value().substr(i, 2), nullptr, 16));
    }
  }
  const DType dtype = ParseDType(At(tensor, "dtype").string_value()).value_or(DType::kInvalid);
  return dtype == DType::kString ? Texts(texts).Reshaped(dims) : Make(dims, numbers, dtype);
}

}  // namespace capstan::testing
