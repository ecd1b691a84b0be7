#include "formats/onnx/field_reader.h"

#include <algorithm>

namespace capstan::onnx {
namespace {

constexpr int64_t kBufferBytes = 1 << 14;
constexpr int64_t kLongestNumber = 10;
// Room for about half a million nodes. The largest language models have a twentieth of that.
constexpr int64_t kMostStructureBytes = int64_t{1} << 29;
// Protobuf's own limit, which lets subgraphs nest about 30 deep.
constexpr int kDeepestMessage = 100;

}  // namespace

std::string_view WireSource::Peek(int64_t offset) {
  const int64_t wanted_end = std::min(offset + kLongestNumber, size_);
  if (offset < buffer_offset_ || wanted_end > buffer_offset_ + std::ssize(buffer_)) {
    buffer_.resize(std::min(kBufferBytes, size_ - offset));
    buffer_offset_ = offset;
    file_.ReadAt(offset, buffer_.data(), buffer_.size());
  }
  return std::string_view(buffer_).substr(offset - buffer_offset_);
}

void WireSource::Read(int64_t offset, char* out, size_t size) {
  if (size == 0) return;
  const size_t buffered = Peek(offset).copy(out, size);
  if (buffered < size) file_.ReadAt(offset + buffered, out + buffered, size - buffered);
}

void WireSource::Charge(int64_t bytes) {
  if (bytes > kMostStructureBytes - charged_) {
    Fail(Code::kResourceExhausted,
         "its nodes, names and sparse tensors would take more than {} MiB of memory",
         kMostStructureBytes >> 20);
  }
  charged_ += bytes;
}

uint64_t FieldReader::TakeNumber(WireType type) {
  std::string_view bytes = source_->Peek(next_).substr(0, bytes_left());
  const size_t before = bytes.size();
  const uint64_t bits = TakeBits(bytes, type);
  next_ += before - bytes.size();
  return bits;
}

bool FieldReader::Next() {
  if (bytes_left() == 0) return false;
  start_ = next_;
  const uint64_t tag = TakeNumber(WireType::kVarint);
  number_ = static_cast<uint32_t>(tag >> 3);
  type_ = static_cast<WireType>(tag & 7);
  Check(tag >= 8 && tag <= UINT32_MAX && (type_ <= WireType::kBytes || type_ == WireType::kFixed32),
        "no field starts at byte {}", start_);
  bits_ = TakeNumber(type_ == WireType::kBytes ? WireType::kVarint : type_);
  payload_ = next_;
  if (type_ == WireType::kBytes) {
    Check(std::cmp_less_equal(bits_, bytes_left()),
          "the field at byte {} claims {} bytes, and {} are left", start_, bits_, bytes_left());
    next_ += static_cast<int64_t>(bits_);
  }
  return true;
}

void FieldReader::RequireType(WireType type) const {
  Check(type_ == type, "the field at byte {} is of the wrong kind", start_);
}

int64_t FieldReader::Int() const {
  RequireType(WireType::kVarint);
  return static_cast<int64_t>(bits_);
}

int64_t FieldReader::length() const {
  RequireType(WireType::kBytes);
  return next_ - payload_;
}

std::string FieldReader::Text() const {
  std::string text(length(), '\0');
  ReadBytes(text.data());
  return text;
}

FieldReader FieldReader::Message() const {
  RequireType(WireType::kBytes);
  Check(depth_ < kDeepestMessage, "its messages nest more than {} deep", kDeepestMessage);
  return {*source_, payload_, next_, depth_ + 1};
}

void FieldReader::KeepIn(std::string& rest) const {
  const size_t kept = rest.size();
  rest.resize(kept + (next_ - start_));
  source_->Read(start_, rest.data() + kept, next_ - start_);
}

}  // namespace capstan::onnx
