#pragma once

#include <string>
#include <vector>

#include "core/tensor.h"
#include "formats/files/file.h"
#include "formats/tensorflow/wire.h"

namespace capstan::onnx {

// An encoded message that refers to its large tensors, and so costs no copy of them.
class FieldWriter {
 public:
  int64_t size() const { return size_; }

  void Number(uint32_t number, uint64_t bits, WireType type = WireType::kVarint);
  void Text(uint32_t number, std::string_view text);
  void TextUnlessEmpty(uint32_t number, std::string_view text) {
    if (!text.empty()) Text(number, text);
  }
  void Bytes(uint32_t number, const Tensor& tensor);
  void Message(uint32_t number, const FieldWriter& inner);
  void Encoded(std::string_view fields);

  void AppendTo(const File& file) const;

 private:
  struct Piece {
    std::string bytes;
    Tensor then;
  };

  void BeginBytes(uint32_t number, int64_t size);
  void Refer(const Tensor& tensor);

  std::vector<Piece> pieces_ = {{}};  // Only the last has no tensor.
  int64_t size_ = 0;
};

}  // namespace capstan::onnx
