#include "formats/records/byte_stream.h"

#include <algorithm>

namespace capstan {
namespace {

constexpr int64_t kStreamBufferBytes = 128 << 10;

}  // namespace

ByteStream::ByteStream(File file, Compression compression) : file_(std::move(file)) {
  if (compression != Compression::kNone) inflater_ = std::make_unique<Inflater>(compression);
}

int64_t ByteStream::Remaining() const {
  return inflater_ ? -1 : std::max<int64_t>(file_.Size() - position_, 0);
}

void ByteStream::Refill() {
  begin_ = end_ = 0;
  if (inflater_) {
    end_ = Expand();
    return;
  }
  buffer_ = file_.ReadUpTo(offset_, kStreamBufferBytes);
  end_ = buffer_.size();
  offset_ += std::ssize(buffer_);
}

size_t ByteStream::Expand() {
  buffer_.resize(kStreamBufferBytes);
  try {
    while (true) {
      std::string_view input = std::string_view(compressed_).substr(compressed_used_);
      const size_t count = inflater_->Inflate(input, buffer_.data(), buffer_.size());
      compressed_used_ = compressed_.size() - input.size();
      if (count > 0) return count;
      compressed_ = std::string(input) + file_.ReadUpTo(offset_, kStreamBufferBytes);
      compressed_used_ = 0;
      offset_ += std::ssize(compressed_) - std::ssize(input);
      if (compressed_.size() > input.size()) continue;
      if (offset_ == 0 || inflater_->at_end()) return 0;
      Fail(Code::kDataLoss, "the compressed data is cut short at byte {}", offset_);
    }
  } catch (Error& error) {
    error.Prefix(fmt::format("'{}'", path()));
    throw;
  }
}

bool ByteStream::Append(int64_t count, std::string& out) {
  while (count > 0) {
    const std::string_view bytes = Peek().substr(0, count);
    if (bytes.empty()) return false;
    out += bytes;
    Consume(bytes.size());
    count -= std::ssize(bytes);
  }
  return true;
}

bool ByteStream::Skip(int64_t count) {
  if (!inflater_ && count > kStreamBufferBytes) {
    const int64_t skipped = std::min(count, Remaining());
    offset_ = position_ += skipped;
    begin_ = end_;
    return skipped == count;
  }
  while (count > 0) {
    const size_t size = Peek().substr(0, count).size();
    if (size == 0) return false;
    Consume(size);
    count -= static_cast<int64_t>(size);
  }
  return true;
}

}  // namespace capstan
