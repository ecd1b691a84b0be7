#include "formats/archive/zip.h"

#include <zlib.h>

#include <algorithm>
#include <ranges>

#include "formats/files/bomb.h"
#include "formats/files/spool.h"
#include "formats/media/byte_order.h"
#include "platform/memory.h"

namespace capstan {
namespace {

constexpr std::string_view kHeaderMark = "PK\x03\x04";
constexpr std::string_view kEndMark = "PK\x05\x06";
constexpr uint64_t kStoredMethod = 0;
constexpr uint64_t kDeflatedMethod = 8;

template <typename... Values>
void ExpectOfZip(bool is_sound, fmt::format_string<Values...> fault, Values&&... values) {
  if (is_sound) return;
  Fail(Code::kDataLoss, "the zip archive is truncated or corrupt: {}",
       fmt::format(fault, std::forward<Values>(values)...));
}

// Going by the text alone, so that an archive means the same on every system.
bool LeavesArchive(const std::string& name) {
  return name.starts_with('/') || name.find(":/") == 1 || name.find('\0') != name.npos ||
         ("/" + name + "/").find("/../") != name.npos;
}

// A number that is all ones has its real value in the Zip64 field, among an entry's extra ones.
void WidenToZip64(Zip::Member& member, std::string_view extras) {
  constexpr uint64_t kZip64Field = 1;
  std::string_view numbers;
  while (extras.size() >= 4) {
    const std::string_view field = extras.substr(4, LittleEndianAt(extras, 2, 2));
    if (LittleEndianAt(extras, 0, 2) == kZip64Field) numbers = field;
    extras.remove_prefix(4 + field.size());
  }
  for (uint64_t* number : {&member.size, &member.packed_size, &member.header_offset}) {
    if (*number != UINT32_MAX || numbers.size() < 8) continue;
    *number = LittleEndianAt(numbers, 0, 8);
    numbers.remove_prefix(8);
  }
}

// Removes the first entry of the central directory. The name is not tidied yet.
Zip::Member TakeEntry(std::string_view& directory) {
  constexpr size_t kFixedBytes = 46;
  constexpr size_t kLongestName = 4096;
  constexpr uint64_t kUnixLinkKind = 0xa;
  const std::string_view entry = directory;
  ExpectOfZip(entry.size() >= kFixedBytes && entry.starts_with("PK\x01\x02"),
              "the list of its files has a bad entry");
  const size_t name_bytes = LittleEndianAt(entry, 28, 2);
  const size_t extra_bytes = LittleEndianAt(entry, 30, 2);
  const size_t all_bytes = kFixedBytes + name_bytes + extra_bytes + LittleEndianAt(entry, 32, 2);
  ExpectOfZip(all_bytes <= entry.size(), "the list of its files ends within an entry");
  Check(name_bytes <= kLongestName, "the zip archive has a name of {} bytes, and the limit is {}",
        name_bytes, kLongestName);
  directory.remove_prefix(all_bytes);

  Zip::Member member = {.name = std::string(entry.substr(kFixedBytes, name_bytes)),
                        .size = LittleEndianAt(entry, 24, 4),
                        .packed_size = LittleEndianAt(entry, 20, 4),
                        .header_offset = LittleEndianAt(entry, 42, 4),
                        .crc = LittleEndianAt(entry, 16, 4),
                        .method = LittleEndianAt(entry, 10, 2),
                        .is_encrypted = (LittleEndianAt(entry, 8, 2) & 1) != 0,
                        .is_link = LittleEndianAt(entry, 38, 4) >> 28 == kUnixLinkKind};
  WidenToZip64(member, entry.substr(kFixedBytes + name_bytes, extra_bytes));
  return member;
}

void RequireUnpackable(const Zip::Member& member) {
  if (member.is_encrypted) {
    Fail(Code::kUnimplemented, "'{}' is encrypted. Zip it with no password", member.name);
  }
  Check(!member.is_link, "'{}' is a symbolic link. Zip the file that it leads to", member.name);
  if (member.method != kStoredMethod && member.method != kDeflatedMethod) {
    Fail(Code::kUnimplemented,
         "'{}' is compressed by method {}, and only Deflate (8) and none (0) can be read. Zip it "
         "again with one of those, or unpack it",
         member.name, member.method);
  }
}

}  // namespace

bool StartsAsZip(const File& file) {
  const std::string head = file.ReadUpTo(0, 4);
  return head == kHeaderMark || head == kEndMark;
}

std::string TidyMemberName(std::string_view name) {
  std::string tidy;
  for (const auto part : std::views::split(name, '/')) {
    const std::string_view text(part.begin(), part.end());
    if (!text.empty() && text != ".") tidy.append(tidy.empty() ? "" : "/").append(text);
  }
  return tidy;
}

Zip::Zip(File file) : file_(std::move(file)), size_(file_.Size()) {
  const std::string directory = ReadDirectory();
  // The stated number of entries may have wrapped around, so the directory's size decides.
  for (std::string_view rest = directory; !rest.empty();) {
    Member member = TakeEntry(rest);
    // The .NET Framework and Windows PowerShell write these.
    std::ranges::replace(member.name, '\\', '/');
    if (LeavesArchive(member.name)) {
      Fail(Code::kPermissionDenied, "the name '{}' leads outside the zip archive",
           member.name.c_str());
    }
    if (member.name.ends_with('/')) continue;
    member.name = TidyMemberName(member.name);
    members_.push_back(std::move(member));
  }
}

std::string Zip::BytesAt(uint64_t offset, uint64_t size) const {
  if (offset > size_ || size > size_ - offset) return "";
  std::string bytes(size, '\0');
  file_.ReadAt(static_cast<int64_t>(offset), bytes.data(), size);
  return bytes;
}

std::string Zip::ReadDirectory() const {
  constexpr size_t kEndBytes = 22;
  constexpr size_t kLocatorBytes = 20;
  constexpr size_t kZip64EndBytes = 56;
  // The last record ends in a comment.
  const auto tail_bytes = std::min<uint64_t>(size_, kLocatorBytes + kEndBytes + UINT16_MAX);
  const std::string tail = BytesAt(size_ - tail_bytes, tail_bytes);
  const size_t end =
      tail.size() < kEndBytes ? tail.npos : tail.rfind(kEndMark, tail.size() - kEndBytes);
  ExpectOfZip(end != tail.npos, "it does not end in a list of its files");
  uint64_t part = LittleEndianAt(tail, end + 4, 2);
  uint64_t size = LittleEndianAt(tail, end + 12, 4);
  uint64_t offset = LittleEndianAt(tail, end + 16, 4);
  if (end >= kLocatorBytes && tail.compare(end - kLocatorBytes, 4, "PK\x06\x07") == 0) {
    const std::string record =
        BytesAt(LittleEndianAt(tail, end - kLocatorBytes + 8, 8), kZip64EndBytes);
    ExpectOfZip(record.starts_with("PK\x06\x06"), "its Zip64 record is missing");
    part = LittleEndianAt(record, 16, 4);
    size = LittleEndianAt(record, 40, 8);
    offset = LittleEndianAt(record, 48, 8);
  }
  ExpectOfZip(part == 0, "it is one part of several");
  std::string directory = BytesAt(offset, size);
  ExpectOfZip(directory.size() == size, "the list of its files lies beyond its end");
  return directory;
}

void Zip::RequireModestSizes(const std::vector<Member>& members) const {
  constexpr uint64_t kMostDeflateRatio = 1032;
  uint64_t packed = 0;
  uint64_t unpacked = 0;
  for (const Member& member : members) {
    // Any other can be denser, and is never unpacked.
    if (member.method != kStoredMethod && member.method != kDeflatedMethod) continue;
    ExpectOfZip(member.packed_size <= size_ - packed &&
                    member.size / kMostDeflateRatio <= member.packed_size,
                "'{}' overlaps another file, or its sizes ({} bytes, and {} unpacked) are false",
                member.name, member.packed_size, member.size);
    packed += member.packed_size;
    unpacked += member.size;
  }
  RefuseBomb(packed, unpacked);
}

// Checks the size and the CRC.
std::shared_ptr<MemberBlocks> Zip::Verified(
    const Member& member, const std::function<void(std::string_view)>& take) const {
  constexpr size_t kHeaderBytes = 30;
  const std::string header = BytesAt(member.header_offset, kHeaderBytes);
  ExpectOfZip(header.starts_with(kHeaderMark), "'{}' has a bad header", member.name);
  const uint64_t offset = member.header_offset + kHeaderBytes + LittleEndianAt(header, 26, 2) +
                          LittleEndianAt(header, 28, 2);
  const auto blocks = std::make_shared<MemberBlocks>(file_, offset, member.packed_size, member.size,
                                                     member.method == kDeflatedMethod);
  uint64_t size = 0;
  uLong crc = 0;
  try {
    for (size_t i = 0; size < member.size && size == i * MemberBlocks::kBytes; ++i) {
      const std::string block = blocks->Read(i);
      crc = crc32_z(crc, reinterpret_cast<const Bytef*>(block.data()), block.size());
      size += block.size();
      if (!take) continue;
      take(block);
      blocks->Forget(i);
    }
  } catch (Error& error) {
    error.Prefix(fmt::format("unpacking '{}'", member.name));
    throw;
  }
  ExpectOfZip(
      size == member.size && (member.method != kStoredMethod || member.size == member.packed_size),
      "'{}' cannot be unpacked to its stated size", member.name);
  ExpectOfZip(crc == member.crc, "'{}' does not match its checksum (CRC)", member.name);
  return blocks;
}

std::string Zip::Unpack(const Member& member) {
  RequireUnpackable(member);
  const uint64_t limit = MemoryLimit() / 2;
  if (member.size > limit - std::min(limit, unpacked_bytes_)) {
    Fail(Code::kResourceExhausted,
         "with the {} bytes of '{}', the zip archive's files take over half of the memory. Unpack "
         "it, and load the model from the disk",
         member.size, member.name);
  }
  std::string bytes;
  // Pages are touched only as data arrives, so a false size costs none.
  bytes.reserve(member.size);
  Verified(member, [&](std::string_view block) { bytes += block; });
  unpacked_bytes_ += member.size;
  return bytes;
}

File Zip::Open(const Member& member, std::string path) const {
  RequireUnpackable(member);
  return File::ReadBy(
      std::move(path), static_cast<int64_t>(member.size),
      [blocks = Verified(member), cache = cache_](int64_t offset, char* out, size_t size) {
        cache->Read(blocks, offset, out, size);
      });
}

File Zip::Extract(const Member& member, std::string path) const {
  RequireUnpackable(member);
  const auto size = static_cast<int64_t>(member.size);
  if (member.method == kDeflatedMethod) {
    Spool spool(size);
    Verified(member, [&](std::string_view block) { spool.Append(block); });
    return spool.Finish(std::move(path));
  }
  const auto start = static_cast<int64_t>(Verified(member)->offset());
  return File::ReadBy(std::move(path), size,
                      [start, file = file_](int64_t at, char* out, size_t count) {
                        file.ReadAt(start + at, out, count);
                        file.RequireUnchangedSince(file.first_status());
                      });
}

}  // namespace capstan
