#include <google/protobuf/io/coded_stream.h>

#include <algorithm>
#include <set>

#include "core/tstring.h"
#include "formats/files/crc32c.h"
#include "formats/tensorflow/checkpoint/bundle.h"
#include "formats/tensorflow/checkpoint/table.h"
#include "formats/tensorflow/message.h"
#include "formats/tensorflow/tensor_proto.h"

namespace capstan {
namespace {

constexpr size_t kChunkBytes = 1 << 20;

// Writes one tensor's bytes, gathering the small ones, and keeps their count and checksum.
class Payload {
 public:
  explicit Payload(const File& file) : file_(file) {}

  // A string's length is stored as one thing and checksummed as another.
  void Append(std::string_view stored, std::string_view summed) {
    crc = Crc32c(summed, crc);
    size += std::ssize(stored);
    if (pending_.size() + stored.size() >= kChunkBytes) Flush();
    stored.size() >= kChunkBytes ? file_.Append(stored) : void(pending_ += stored);
  }
  void Append(std::string_view bytes) {
    for (size_t done = 0; done < bytes.size(); done += kChunkBytes) {
      Append(bytes.substr(done, kChunkBytes), bytes.substr(done, kChunkBytes));
    }
  }
  void Flush() {
    file_.Append(pending_);
    pending_.clear();
  }

  uint32_t crc = 0;
  int64_t size = 0;

 private:
  const File& file_;
  std::string pending_;
};

void AppendStrings(const Tensor& tensor, Payload& payload) {
  for (const TString& text : tensor.elements<TString>()) {
    Check(text.view().size() <= UINT32_MAX, "cannot save a string of 4 GiB or more");
    const auto length = static_cast<uint32_t>(text.view().size());
    uint8_t varint[5];
    uint8_t* end = google::protobuf::io::CodedOutputStream::WriteVarint32ToArray(length, varint);
    payload.Append({reinterpret_cast<char*>(varint), reinterpret_cast<char*>(end)},
                   BytesOfInteger(length));
  }
  const uint32_t lengths_crc = MaskCrc(payload.crc);
  payload.Append(BytesOfInteger(lengths_crc));
  for (const TString& text : tensor.elements<TString>()) payload.Append(text.view());
}

void CheckKey(const std::string& key) {
  Check(!key.empty() && key[0] != '\0', "a checkpoint's key cannot be empty or start with a NUL");
}

void WriteIndex(Transaction& transaction, const std::string& name, const BundleEntries& entries,
                int num_shards) {
  proto::BundleHeaderProto header;
  header.set_num_shards(num_shards);
  header.mutable_version()->set_producer(1);
  Table table = {{"", Serialize(header)}};
  for (const auto& [key, entry] : entries) table.emplace(key, Serialize(entry));
  WriteFile(transaction.Stage(IndexFileOf(name)), EncodeTable(table));
  RemoveBundle(transaction, name);
}

// Adds the slices that `more` lists to those of the same tensor in `entries`.
void MergeEntry(const std::string& key, const proto::BundleEntryProto& more,
                BundleEntries& entries) {
  const auto [found, is_new] = entries.try_emplace(key, more);
  if (is_new) return;
  proto::BundleEntryProto& entry = found->second;
  Check(!entry.slices().empty() && !more.slices().empty(), "the key '{}' is given twice", key);
  const Shape shape = FromProto(entry.shape());
  Check(entry.dtype() == more.dtype() && shape == FromProto(more.shape()),
        "the slices of '{}' disagree on its dtype or shape", key);
  for (const proto::TensorSliceProto& added : more.slices()) {
    for (const proto::TensorSliceProto& earlier : entry.slices()) {
      Check(!TensorSlice(shape, added).Intersect({shape, earlier}), "slices of '{}' overlap", key);
    }
    *entry.add_slices() = added;
  }
}

}  // namespace

BundleWriter::BundleWriter(Transaction& transaction, std::string name)
    : transaction_(transaction),
      name_(std::move(name)),
      data_(File::Create(transaction.Stage(DataFileOf(name_, 0, 1)))) {}

void BundleWriter::Store(const std::string& key, const Tensor& tensor) {
  if (kHandle.Contains(tensor.dtype())) {
    Fail(Code::kUnimplemented, "cannot save '{}', which is a {}", key, tensor.dtype());
  }
  Payload payload(data_);
  if (tensor.dtype() == DType::kString) {
    AppendStrings(tensor, payload);
  } else {
    payload.Append({tensor.data<char>(), tensor.bytes()});
  }
  payload.Flush();

  proto::BundleEntryProto entry;
  entry.set_dtype(ToProto(tensor.dtype()));
  ToProto(tensor.shape(), entry.mutable_shape());
  entry.set_offset(std::exchange(size_, size_ + payload.size));
  entry.set_size(payload.size);
  entry.set_crc32c(MaskCrc(payload.crc));
  MergeEntry(key, entry, entries_);
}

void BundleWriter::Add(const std::string& key, const Tensor& tensor) {
  CheckKey(key);
  Store(key, tensor);
}

void BundleWriter::AddSlice(const std::string& key, const TensorSlice& slice,
                            const Tensor& tensor) {
  CheckKey(key);
  Check(slice.shape() == tensor.shape(), "the slice of '{}' has the shape {}, but the tensor is {}",
        key, slice.shape(), tensor);
  if (slice.shape() == slice.whole()) return Store(key, tensor);
  proto::BundleEntryProto entry;
  entry.set_dtype(ToProto(tensor.dtype()));
  ToProto(slice.whole(), entry.mutable_shape());
  slice.ToProto(entry.add_slices());
  MergeEntry(key, entry, entries_);
  Store(slice.Key(key), tensor);
}

void BundleWriter::AddStored(const std::string& key, proto::BundleEntryProto entry,
                             const File& data) {
  if (entry.slices().empty()) {
    data_.AppendFrom(data, entry.offset(), entry.size());
    entry.set_shard_id(0);
    entry.set_offset(std::exchange(size_, size_ + entry.size()));
  }
  MergeEntry(key, entry, entries_);
}

void BundleWriter::Finish() {
  data_.Sync();
  data_.Close();
  WriteIndex(transaction_, name_, entries_, 1);
}

void RemoveBundle(Transaction& transaction, const std::string& name) {
  transaction.Remove(IndexFileOf(name));
  const std::string base = BaseNameOf(name);
  const std::string pattern = DataFileOf("", 0, 0);
  const auto fits = [](char letter, char wanted) {
    return wanted == '0' ? letter >= '0' && letter <= '9' : letter == wanted;
  };
  for (const std::string& file : NamesIn(DirectoryOf(JoinPath(transaction.directory(), name)))) {
    if (file.starts_with(base) && std::ranges::equal(file.substr(base.size()), pattern, fits)) {
      transaction.Remove(name + file.substr(base.size()));
    }
  }
}

std::set<std::string> StageMerged(Transaction& transaction, const std::string& name,
                                  const std::vector<std::string>& prefixes) {
  BundleEntries entries;
  std::map<std::string, int> shard_of_file;
  std::set<std::string> obsolete;
  for (const std::string& given : prefixes) {
    const BundleReader part(given);
    const std::string& prefix = part.prefix();
    obsolete.insert({IndexFileOf(prefix), DataFileOf(prefix, 0, part.num_shards())});
    for (auto [key, entry] : part.entries()) {
      if (entry.slices().empty()) {
        const std::string file = DataFileOf(prefix, entry.shard_id(), part.num_shards());
        entry.set_shard_id(shard_of_file.try_emplace(file, shard_of_file.size()).first->second);
        obsolete.insert(file);
      }
      MergeEntry(key, entry, entries);
    }
  }

  const int num_shards = static_cast<int>(shard_of_file.size());
  for (const auto& [file, shard] : shard_of_file) {
    LinkOrCopyFile(file, transaction.Stage(DataFileOf(name, shard, num_shards)));
  }
  WriteIndex(transaction, name, entries, num_shards);
  return obsolete;
}

void MergeBundles(const std::vector<std::string>& prefixes, const std::string& merged) {
  const BundlePlace place(merged);
  Transaction transaction(place.directory);
  const std::set<std::string> parts = StageMerged(transaction, place.name, prefixes);
  // A part may have the merged bundle's own name, and then the commit deals with it.
  const std::string own = JoinPath(RealPath(place.directory), place.name);
  std::vector<std::string> obsolete;
  for (const std::string& file : parts) {
    const std::string real = JoinPath(RealPath(DirectoryOf(file)), BaseNameOf(file));
    if (real.substr(0, real.rfind('.')) != own) obsolete.push_back(file);
  }
  transaction.Commit();
  for (const std::string& file : obsolete) Attempt([&] { RemoveFile(file); });
}

}  // namespace capstan
