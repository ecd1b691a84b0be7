#include "formats/archive/member_blocks.h"

#include <algorithm>

namespace capstan {

std::string MemberBlocks::Packed(uint64_t offset, uint64_t size) const {
  if (offset >= packed_size_) return "";
  return archive_.ReadUpTo(static_cast<int64_t>(offset_ + offset),
                           std::min(size, packed_size_ - offset));
}

std::string MemberBlocks::Read(size_t block) {
  constexpr uint64_t kPieceBytes = 1 << 16;
  const uint64_t wanted = std::min<uint64_t>(kBytes, size_ - block * kBytes);
  if (!is_deflated_) return Packed(block * kBytes, wanted);

  Start place = block > 0 ? *starts_[block - 1] : Start{Inflater(Compression::kZlib), 0};
  // A header makes the data the start of a zlib stream.
  std::string piece = block > 0 ? "" : "\x78\x01";
  std::string_view input = piece;
  std::string bytes(wanted, '\0');
  size_t done = 0;
  while ((done += place.inflater.Inflate(input, &bytes[done], wanted - done)) < wanted) {
    piece = Packed(place.packed_offset, kPieceBytes);
    if (piece.empty()) break;
    input = piece;
    place.packed_offset += piece.size();
  }
  bytes.resize(done);
  place.packed_offset -= input.size();
  if (block == starts_.size() && (block + 1) * kBytes < size_) starts_.emplace_back(place);
  return bytes;
}

void MemberBlocks::Forget(size_t block) {
  if (is_deflated_ && block > 0) starts_[block - 1].reset();
}

void BlockCache::Read(const std::shared_ptr<MemberBlocks>& member, uint64_t offset, char* out,
                      size_t size) {
  while (size > 0) {
    const size_t block = offset / MemberBlocks::kBytes;
    const auto is_wanted = [&](const Entry& e) { return e.member == member && e.block == block; };
    if (!is_wanted(entries_[0])) std::swap(entries_[0], entries_[1]);
    if (!is_wanted(entries_[0])) entries_[0] = {member, block, member->Read(block)};
    const std::string& bytes = entries_[0].bytes;
    const size_t within = offset % MemberBlocks::kBytes;
    if (within >= bytes.size()) Fail(Code::kDataLoss, "the zip archive changed while it was read");
    const size_t count = bytes.copy(out, size, within);
    offset += count;
    out += count;
    size -= count;
  }
}

}  // namespace capstan
