#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "formats/files/compression.h"
#include "formats/files/file.h"

namespace capstan {

// A file's bytes from first to last, expanded if it is compressed, through a small buffer.
class ByteStream {
 public:
  ByteStream(File file, Compression compression);

  const std::string& path() const { return file_.path(); }
  int64_t position() const { return position_; }
  // How many bytes are left, or -1 if only reading them can tell.
  int64_t Remaining() const;

  // Some of the next bytes, and none only at the end. Fails with kDataLoss if a compressed file is
  // corrupt or cut short.
  std::string_view Peek() {
    if (begin_ == end_) Refill();
    return {buffer_.data() + begin_, end_ - begin_};
  }
  void Consume(size_t count) {
    begin_ += count;
    position_ += static_cast<int64_t>(count);
  }
  // Both return false if the file ends first. `out` grows only as bytes really come.
  bool Append(int64_t count, std::string& out);
  bool Skip(int64_t count);

 private:
  void Refill();
  size_t Expand();

  File file_;
  std::unique_ptr<Inflater> inflater_;
  int64_t offset_ = 0;  // In the file.
  int64_t position_ = 0;
  std::string compressed_;
  size_t compressed_used_ = 0;
  std::string buffer_;
  size_t begin_ = 0;
  size_t end_ = 0;
};

}  // namespace capstan
