#pragma once

#include <array>
#include <deque>
#include <memory>
#include <optional>

#include "formats/files/compression.h"
#include "formats/files/file.h"

namespace capstan {

// The contents of a file in a zip archive, as blocks that can be unpacked on their own.
class MemberBlocks {
 public:
  // Starting in the middle of a Deflate stream takes 40 kB of state, which is kept for each block.
  static constexpr uint64_t kBytes = 1 << 20;

  MemberBlocks(File archive, uint64_t offset, uint64_t packed_size, uint64_t size, bool is_deflated)
      : archive_(std::move(archive)),
        offset_(offset),
        packed_size_(packed_size),
        size_(size),
        is_deflated_(is_deflated) {}

  // Each earlier block must have been read before. It is short if the data ends too soon.
  std::string Read(size_t block);
  // Frees what it would take to read that block again.
  void Forget(size_t block);
  // In the archive.
  uint64_t offset() const { return offset_; }

 private:
  struct Start {
    Inflater inflater;
    uint64_t packed_offset;
  };

  std::string Packed(uint64_t offset, uint64_t size) const;

  File archive_;
  uint64_t offset_;
  uint64_t packed_size_;
  uint64_t size_;
  bool is_deflated_;
  std::deque<std::optional<Start>> starts_;  // From the second block on.
};

// The blocks that were read last, since a reader looks past a tensor before it reads that.
class BlockCache {
 public:
  void Read(const std::shared_ptr<MemberBlocks>& member, uint64_t offset, char* out, size_t size);

 private:
  struct Entry {
    std::shared_ptr<MemberBlocks> member;
    size_t block = 0;
    std::string bytes;
  };

  std::array<Entry, 2> entries_;  // The latest first.
};

}  // namespace capstan
