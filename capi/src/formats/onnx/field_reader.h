#pragma once

#include <string>
#include <vector>

#include "formats/files/file.h"
#include "formats/tensorflow/wire.h"

// Protobuf's wire format, read from a file a piece at a time, so that weights go straight into
// their tensors. All failures on its bytes are kInvalidArgument.

namespace capstan::onnx {

// A file, a buffer over a part of it, and a limit on the memory that its structure may take.
class WireSource {
 public:
  explicit WireSource(File file) : file_(std::move(file)), size_(file_.Size()) {}

  int64_t size() const { return size_; }
  // The bytes from `offset` on: enough for any number, unless the file ends sooner.
  std::string_view Peek(int64_t offset);
  void Read(int64_t offset, char* out, size_t size);
  // A few bytes of a file can stand for hundreds in memory. Fails with kResourceExhausted.
  void Charge(int64_t bytes);

  template <typename T>
  T& AddTo(std::vector<T>& list) {
    Charge(2 * sizeof(T));
    return list.emplace_back();
  }

 private:
  File file_;
  int64_t size_;
  std::string buffer_;
  int64_t buffer_offset_ = 0;
  int64_t charged_ = 0;
};

// Steps through the fields of one message. A copy goes on from the same place.
class FieldReader {
 public:
  explicit FieldReader(WireSource& source) : FieldReader(source, 0, source.size(), 0) {}

  WireSource& source() const { return *source_; }
  int64_t bytes_left() const { return end_ - next_; }
  bool Next();

  // The rest is about the present field, and fails if that is of another wire type.
  uint32_t number() const { return number_; }
  int64_t Int() const;
  std::string Text() const;
  FieldReader Message() const;
  int64_t length() const;
  void ReadBytes(char* out) const { source_->Read(payload_, out, length()); }
  // Appends the field as it was encoded.
  void KeepIn(std::string& rest) const;

  // Calls `take` with the bits of each number, whether the field has one or is packed.
  template <typename Take>
  void ForEachNumber(WireType element, const Take& take) const {
    if (type_ == element) return take(bits_);
    for (FieldReader packed = Message(); packed.bytes_left() > 0;) take(packed.TakeNumber(element));
  }
  bool is_packed() const { return type_ == WireType::kBytes; }

 private:
  FieldReader(WireSource& source, int64_t begin, int64_t end, int depth)
      : source_(&source), next_(begin), end_(end), depth_(depth) {}

  uint64_t TakeNumber(WireType type);
  void RequireType(WireType type) const;

  WireSource* source_;
  int64_t next_;
  int64_t end_;
  int depth_;
  int64_t start_ = 0;
  int64_t payload_ = 0;
  uint32_t number_ = 0;
  WireType type_ = WireType::kVarint;
  uint64_t bits_ = 0;
};

}  // namespace capstan::onnx
