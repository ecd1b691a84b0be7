#pragma once

#include <string>
#include <vector>

#include "formats/archive/member_blocks.h"

namespace capstan {

bool StartsAsZip(const File& file);

// Reads a zip file or a jar, on one thread at a time. A damaged one fails with kDataLoss.
// It is not MiniZip, whose version in Debian 12 cannot read Zip64 entries.
class Zip {
 public:
  // Any entry but a folder's.
  struct Member {
    std::string name;  // Relative, with single forward slashes and no "." or "..".
    uint64_t size = 0;
    uint64_t packed_size = 0;
    uint64_t header_offset = 0;
    uint64_t crc = 0;
    uint64_t method = 0;
    bool is_encrypted = false;
    bool is_link = false;
  };

  // Fails with kPermissionDenied if any name leads out of the archive.
  explicit Zip(File file);

  const std::vector<Member>& members() const { return members_; }
  // Fails, going by their stated sizes, if these members overlap or are a bomb.
  void RequireModestSizes(const std::vector<Member>& members) const;
  // Checks the size and the CRC. All calls together may take half of the process's memory.
  std::string Unpack(const Member& member);
  // The same checks, but it keeps little in memory, and unpacks each part again when it is read.
  File Open(const Member& member, std::string path) const;
  // The same, for reading in any order on any threads. A compressed member goes to a Spool.
  File Extract(const Member& member, std::string path) const;

 private:
  // Empty unless all the bytes are there.
  std::string BytesAt(uint64_t offset, uint64_t size) const;
  std::string ReadDirectory() const;
  // With `take`, which gets each block, they cannot be read again.
  std::shared_ptr<MemberBlocks> Verified(
      const Member& member, const std::function<void(std::string_view)>& take = nullptr) const;

  File file_;
  uint64_t size_;
  std::vector<Member> members_;
  uint64_t unpacked_bytes_ = 0;
  std::shared_ptr<BlockCache> cache_ = std::make_shared<BlockCache>();
};

// A name as Zip::Member has it.
std::string TidyMemberName(std::string_view name);

}  // namespace capstan
