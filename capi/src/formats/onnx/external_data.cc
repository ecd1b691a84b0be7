#include "formats/onnx/external_data.h"

#include <charconv>

namespace capstan::onnx {
namespace {

int64_t NumberAt(const ExternalData::Entries& entries, const std::string& key, int64_t otherwise) {
  const auto found = entries.find(key);
  if (found == entries.end()) return otherwise;
  const std::string& text = found->second;
  int64_t number = -1;
  const char* end = std::from_chars(text.data(), text.data() + text.size(), number).ptr;
  Check(number >= 0 && end == text.data() + text.size(), "its external data has the {} '{}'", key,
        text);
  return number;
}

}  // namespace

const File& ExternalData::Open(const std::string& name) {
  if (!StaysInside(name)) {
    Fail(Code::kPermissionDenied, "its data is said to be at '{}', outside the model's folder",
         name);
  }
  if (name != open_name_) {
    open_file_ = open_(os::PortablePath(name));
    open_name_ = name;
  }
  return open_file_;
}

Tensor ExternalData::Read(const Entries& entries, DType dtype, const Shape& shape) {
  Check(entries.contains("location"), "its external data has no location");
  const File& file = Open(entries.at("location"));
  const int64_t size = CheckedMultiply(shape.NumElements(), static_cast<int64_t>(SizeOf(dtype)));
  const int64_t offset = NumberAt(entries, "offset", 0);
  // Some writers state a length of 0 for "not known".
  const int64_t length = NumberAt(entries, "length", 0);
  Check(length == size || length == 0, "its shape needs {} bytes, and its external data has {}",
        size, length);
  if (size > file.Size() - offset) {
    Fail(Code::kDataLoss, "it has {} bytes at offset {} of '{}', which is only {} bytes long", size,
         offset, file.path(), file.Size());
  }
  Tensor& tensor = read_[{file.path(), offset, size}];
  if (tensor && tensor.dtype() == dtype) return tensor.Reshaped(shape);
  // Otherwise a small file could fill any memory.
  Check((bytes_read_[file.path()] += size) <= file.Size(), "its data overlaps another's in '{}'",
        file.path());
  tensor = Tensor::Allocate(dtype, shape);
  file.ReadAt(offset, tensor.data<char>(), size);
  return tensor;
}

}  // namespace capstan::onnx
