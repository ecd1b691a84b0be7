#pragma once

#include <functional>
#include <map>
#include <string>
#include <tuple>

#include "core/tensor.h"
#include "formats/files/file.h"

namespace capstan::onnx {

// Opens a file by its path from the model's folder, which is relative and has no "..".
using OpenBeside = std::function<File(const std::string& name)>;

// The tensors that a model keeps in other files.
class ExternalData {
 public:
  using Entries = std::map<std::string, std::string>;

  explicit ExternalData(OpenBeside open) : open_(std::move(open)) {}

  // Tensors that name the same bytes share them.
  Tensor Read(const Entries& entries, DType dtype, const Shape& shape);

 private:
  const File& Open(const std::string& name);

  OpenBeside open_;
  // A model may have a file for each tensor, so only the last stays open.
  std::string open_name_;
  File open_file_;
  std::map<std::string, int64_t> bytes_read_;
  std::map<std::tuple<std::string, int64_t, int64_t>, Tensor> read_;
};

}  // namespace capstan::onnx
