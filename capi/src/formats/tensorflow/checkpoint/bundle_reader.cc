#include <google/protobuf/io/coded_stream.h>

#include <algorithm>

#include "core/tstring.h"
#include "formats/files/confinement.h"
#include "formats/files/crc32c.h"
#include "formats/files/snapshot.h"
#include "formats/tensorflow/checkpoint/bundle.h"
#include "formats/tensorflow/checkpoint/table.h"
#include "formats/tensorflow/foreign_files.h"
#include "formats/tensorflow/message.h"
#include "formats/tensorflow/tensor_proto.h"

namespace capstan {
namespace {

constexpr int kBundleVersion = 1;
// Small enough to be checksummed while it is still in the cache.
constexpr int64_t kReadChunkBytes = 256 << 10;

// The layout is each length as a varint, a checksum of the lengths, and the strings. Returns the
// checksum of the whole, which covers the lengths as fixed-size integers, or nothing if malformed.
std::optional<uint32_t> DecodeStrings(std::string_view bytes, const Tensor& out) {
  google::protobuf::io::CodedInputStream stream(
      reinterpret_cast<const uint8_t*>(bytes.data()),
      static_cast<int>(std::min(bytes.size(), kMaxMessageBytes)));
  std::vector<uint32_t> lengths(out.size());
  uint32_t crc = 0;
  for (uint32_t& length : lengths) {
    if (!stream.ReadVarint32(&length)) return std::nullopt;
    crc = Crc32c(BytesOfInteger(length), crc);
  }
  bytes.remove_prefix(stream.CurrentPosition());
  if (bytes.size() < sizeof(crc)) return std::nullopt;
  crc = Crc32c(bytes, crc);
  bytes.remove_prefix(sizeof(crc));
  for (int64_t i = 0; i < out.size(); ++i) {
    if (lengths[i] > bytes.size()) return std::nullopt;
    out.data<TString>()[i] = bytes.substr(0, lengths[i]);
    bytes.remove_prefix(lengths[i]);
  }
  return crc;
}

uint32_t ReadPlain(const File& file, const proto::BundleEntryProto& entry, const Tensor& out) {
  std::string scratch(out ? 0 : std::min(entry.size(), kReadChunkBytes), '\0');
  uint32_t crc = 0;
  for (int64_t done = 0; done < entry.size(); done += kReadChunkBytes) {
    const size_t size = std::min(entry.size() - done, kReadChunkBytes);
    char* chunk = out ? out.data<char>() + done : scratch.data();
    file.ReadAt(entry.offset() + done, chunk, size);
    crc = Crc32c({chunk, size}, crc);
  }
  if (out && out.dtype() == DType::kBool) {
    for (uint8_t& byte : out.elements<uint8_t>()) byte = byte != 0 ? 1 : 0;
  }
  return crc;
}

}  // namespace

std::string IndexFileOf(const std::string& prefix) { return prefix + ".index"; }

std::string DataFileOf(const std::string& prefix, int shard, int num_shards) {
  return fmt::format("{}.data-{:05}-of-{:05}", prefix, shard, num_shards);
}

BundlePlace::BundlePlace(const std::string& prefix) {
  const std::string path = LocalPath(prefix);
  directory = DirectoryOf(path);
  name = BaseNameOf(path);
  // A SavedModel's is saved with the rest of that.
  if (name == "variables" && BaseNameOf(directory) == name &&
      !IsOfKind(directory, os::FileStatus::Kind::kLink)) {
    name = JoinPath(name, name);
    directory = DirectoryOf(directory);
  }
}

BundleReader::BundleReader(const std::string& prefix) : prefix_(LocalPath(prefix)) {
  if (Confinement::Held(IndexFileOf(prefix_)) != nullptr) {
    ReadIndex(File::Open(IndexFileOf(prefix_)));
    for (auto& [number, shard] : shards_) {
      const std::string path = DataFileOf(prefix_, number, num_shards_);
      const FileSource* held = Confinement::Held(path);
      shard.source = held != nullptr ? *held : [path] { return File::Open(path); };
    }
    return;
  }
  Confinement::Require(IndexFileOf(prefix_), Confinement::Access::kRead);
  const BundlePlace place(prefix_);
  Snapshot::Read(place.directory, {IndexFileOf(place.name)}, [&](const Snapshot& snapshot) {
    const std::string index = snapshot.Locate(IndexFileOf(place.name));
    if (!Exists(index) && IsOfKind(prefix_, os::FileStatus::Kind::kRegular)) {
      RefuseForeignFile(File::Open(prefix_));
    }
    ReadIndex(File::Open(index));
    // The files stay those of this index, whatever is saved over them later.
    FileKeeper keeper;
    for (auto& [number, shard] : shards_) {
      const std::string path = snapshot.Locate(DataFileOf(place.name, number, num_shards_));
      shard.source = [path] { return File::Open(path); };
      if (Exists(path)) shard.source = keeper.Keep(File::Open(path));
    }
  });
}

void BundleReader::ReadIndex(const File& index) {
  entries_.clear();
  shards_.clear();
  RefusePointerFile(index);
  const Table table = ReadTable(index);
  proto::BundleHeaderProto header;
  if (!table.contains("") || !TryParseMessage(table.at(""), header)) {
    Fail(Code::kDataLoss, "'{}' is corrupt: it has no header", index.path());
  }
  if (header.endianness() != 0 || header.version().min_consumer() > kBundleVersion) {
    Fail(Code::kUnimplemented, "'{}' is big-endian, or of a newer format", index.path());
  }
  num_shards_ = header.num_shards();

  for (const auto& [key, bytes] : table) {
    if (key.empty()) continue;
    proto::BundleEntryProto& entry = entries_[key];
    if (!TryParseMessage(bytes, entry)) FailOnEntry(key, "cannot be parsed");
    if (!entry.slices().empty()) continue;
    int64_t& claimed = shards_[entry.shard_id()].claimed_bytes;
    if (entry.shard_id() < 0 || entry.shard_id() >= num_shards_ || entry.offset() < 0 ||
        entry.size() < 0 || __builtin_add_overflow(claimed, entry.size(), &claimed)) {
      FailOnEntry(key, "has an impossible place");
    }
  }
}

void BundleReader::FailOnEntry(std::string_view key, std::string_view problem) const {
  Fail(Code::kDataLoss, "'{}' is corrupt: the entry '{}' {}", IndexFileOf(prefix_), key, problem);
}

std::vector<std::string> BundleReader::Keys() const {
  std::vector<std::string> keys;
  for (const auto& [key, entry] : entries_) {
    if (key[0] != '\0') keys.push_back(key);
  }
  return keys;
}

const proto::BundleEntryProto& BundleReader::EntryOf(std::string_view key) const {
  const auto found = entries_.find(key);
  if (found == entries_.end()) {
    Fail(Code::kNotFound, "key '{}' not found in the checkpoint '{}'", key, prefix_);
  }
  return found->second;
}

TensorType BundleReader::TypeOf(std::string_view key) const {
  const proto::BundleEntryProto& entry = EntryOf(key);
  try {
    TensorType type{FromProto(entry.dtype()), FromProto(entry.shape())};
    Check(type.shape.NumElements() >= 0, "the shape {} is incomplete", type.shape);
    if (kHandle.Contains(type.dtype)) Fail(Code::kUnimplemented, "cannot read a {}", type.dtype);
    return type;
  } catch (Error& error) {
    error.Prefix(fmt::format("key '{}' of '{}'", key, IndexFileOf(prefix_)));
    throw;
  }
}

File BundleReader::FileOf(const proto::BundleEntryProto& entry) const {
  const Shard& shard = shards_.at(entry.shard_id());
  File file = shard.source();
  // The total stops entries that share bytes from asking for more memory than the file has.
  const int64_t size = file.first_status().size;
  if (shard.claimed_bytes > size || entry.offset() > size - entry.size()) {
    RefusePointerFile(file);
    Fail(Code::kDataLoss, "'{}' is truncated: it has {} bytes, fewer than its index lists",
         file.path(), size);
  }
  return file;
}

void BundleReader::CheckPiece(std::string_view key, const Piece& piece,
                              proto::DataType dtype) const {
  const proto::BundleEntryProto& entry = *piece.entry;
  const int64_t count = piece.slice.shape().NumElements();
  const auto width = static_cast<int64_t>(SizeOf(FromProto(dtype)));
  const bool size_fits = dtype == proto::DT_STRING
                             ? count <= entry.size()
                             : entry.size() % width == 0 && entry.size() / width == count;
  if (entry.dtype() != dtype || !entry.slices().empty() || !size_fits) {
    FailOnEntry(key, "has a size that does not fit its type");
  }
  FileOf(entry);
}

std::vector<BundleReader::Piece> BundleReader::PiecesFor(std::string_view key,
                                                         const TensorSlice& wanted) const {
  const proto::BundleEntryProto& entry = EntryOf(key);
  const Shape shape = TypeOf(key).shape;
  Check(wanted.whole() == shape, "'{}' has the shape {} in the checkpoint '{}', not {}", key, shape,
        prefix_, wanted.whole());
  std::vector<Piece> pieces;
  if (entry.slices().empty()) pieces.push_back({TensorSlice(shape), &entry});
  std::map<std::string, TensorSlice> slices;
  for (const proto::TensorSliceProto& extents : entry.slices()) {
    const TensorSlice slice(shape, extents);
    slices.emplace(slice.Key(key), slice);
  }
  int64_t covered = 0;
  for (const auto& [slice_key, slice] : slices) {
    const std::optional<TensorSlice> common = slice.Intersect(wanted);
    if (!common) continue;
    if (!Has(slice_key)) FailOnEntry(key, "lists a slice that is missing");
    covered = CheckedAdd(covered, common->shape().NumElements());
    pieces.push_back({slice, &EntryOf(slice_key)});
  }
  Check(slices.empty() || covered == wanted.shape().NumElements(),
        "the slices of '{}' in the checkpoint '{}' hold {} of the {} elements asked for", key,
        prefix_, covered, wanted.shape().NumElements());
  for (const Piece& piece : pieces) CheckPiece(key, piece, entry.dtype());
  return pieces;
}

void BundleReader::ReadPiece(std::string_view key, const proto::BundleEntryProto& entry,
                             const Tensor& out) const {
  const File file = FileOf(entry);
  std::optional<uint32_t> crc;
  if (entry.dtype() == proto::DT_STRING) {
    std::string bytes(entry.size(), '\0');
    file.ReadAt(entry.offset(), bytes.data(), bytes.size());
    crc = DecodeStrings(bytes, out);
  } else {
    crc = ReadPlain(file, entry, out);
  }
  if (!crc || MaskCrc(*crc) != entry.crc32c()) {
    RefusePointerFile(file);
    Fail(Code::kDataLoss, "'{}' is corrupt: the checksum of '{}' does not match", file.path(), key);
  }
}

void BundleReader::Assemble(std::string_view key, const std::vector<Piece>& pieces,
                            const TensorSlice& wanted, const Tensor& out) const {
  for (const Piece& piece : pieces) {
    const std::optional<TensorSlice> common = piece.slice.Intersect(wanted);
    if (!common) continue;
    if (common->shape() == out.shape() && piece.slice.shape() == out.shape()) {
      ReadPiece(key, *piece.entry, out);
    } else {
      const Tensor part = Tensor::Allocate(out.dtype(), piece.slice.shape());
      ReadPiece(key, *piece.entry, part);
      common->Copy(piece.slice, part, wanted, out);
    }
  }
}

Tensor BundleReader::Read(std::string_view key) const {
  return Read(key, TensorSlice(TypeOf(key).shape));
}

Tensor BundleReader::Read(std::string_view key, const TensorSlice& slice) const {
  const std::vector<Piece> pieces = PiecesFor(key, slice);
  // Slices that overlap would leave gaps.
  const auto make = pieces.size() > 1 ? Tensor::Zeros : Tensor::Allocate;
  Tensor tensor = make(TypeOf(key).dtype, slice.shape());
  Assemble(key, pieces, slice, tensor);
  return tensor;
}

void BundleReader::ReadInto(std::string_view key, const Tensor& out) const {
  const TensorSlice all(out.shape());
  Assemble(key, PiecesFor(key, all), all, out);
}

void BundleReader::Verify(std::string_view key) const {
  const TensorType type = TypeOf(key);
  if (type.dtype == DType::kString) {
    Read(key);
    return;
  }
  for (const Piece& piece : PiecesFor(key, TensorSlice(type.shape))) {
    ReadPiece(key, *piece.entry, Tensor());
  }
}

}  // namespace capstan
