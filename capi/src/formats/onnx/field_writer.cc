#include "formats/onnx/field_writer.h"

namespace capstan::onnx {

void FieldWriter::Encoded(std::string_view fields) {
  pieces_.back().bytes += fields;
  size_ += std::ssize(fields);
}

void FieldWriter::Refer(const Tensor& tensor) {
  pieces_.back().then = tensor;
  pieces_.emplace_back();
  size_ += static_cast<int64_t>(tensor.bytes());
}

void FieldWriter::Number(uint32_t number, uint64_t bits, WireType type) {
  std::string field;
  AppendField({number, type, bits}, field);
  Encoded(field);
}

void FieldWriter::BeginBytes(uint32_t number, int64_t size) {
  std::string start;
  AppendBits(uint64_t{number} << 3 | static_cast<uint64_t>(WireType::kBytes), WireType::kVarint,
             start);
  AppendBits(size, WireType::kVarint, start);
  Encoded(start);
}

void FieldWriter::Text(uint32_t number, std::string_view text) {
  BeginBytes(number, std::ssize(text));
  Encoded(text);
}

void FieldWriter::Bytes(uint32_t number, const Tensor& tensor) {
  // Each piece is a write of its own.
  constexpr size_t kLargestCopied = 4096;
  if (tensor.bytes() <= kLargestCopied) return Text(number, {tensor.data<char>(), tensor.bytes()});
  BeginBytes(number, static_cast<int64_t>(tensor.bytes()));
  Refer(tensor);
}

void FieldWriter::Message(uint32_t number, const FieldWriter& inner) {
  BeginBytes(number, inner.size());
  for (const Piece& piece : inner.pieces_) {
    Encoded(piece.bytes);
    if (piece.then) Refer(piece.then);
  }
}

void FieldWriter::AppendTo(const File& file) const {
  for (const Piece& piece : pieces_) {
    file.Append(piece.bytes);
    if (piece.then) file.Append({piece.then.data<char>(), piece.then.bytes()});
  }
}

}  // namespace capstan::onnx
