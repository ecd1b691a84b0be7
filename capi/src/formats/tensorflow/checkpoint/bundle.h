#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "formats/files/transaction.h"
#include "formats/tensorflow/checkpoint/slice.h"

// A checkpoint is a tensor bundle: PREFIX.index lists each tensor's type, checksum and place in one
// of the files PREFIX.data-00000-of-0000N.

namespace capstan {

using BundleEntries = std::map<std::string, proto::BundleEntryProto, std::less<>>;

std::string IndexFileOf(const std::string& prefix);
std::string DataFileOf(const std::string& prefix, int shard, int num_shards);

// Where a Transaction or a Snapshot finds a bundle.
struct BundlePlace {
  // `prefix` is as a user gave it.
  explicit BundlePlace(const std::string& prefix);

  std::string directory;
  std::string name;
};

// Safe on any thread. A missing key is kNotFound, and a damaged file kDataLoss.
class BundleReader {
 public:
  explicit BundleReader(const std::string& prefix);

  const std::string& prefix() const { return prefix_; }
  int num_shards() const { return num_shards_; }
  // The slices' own entries too.
  const BundleEntries& entries() const { return entries_; }
  // The tensors' keys, sorted.
  std::vector<std::string> Keys() const;
  bool Has(std::string_view key) const { return entries_.contains(key); }
  const proto::BundleEntryProto& EntryOf(std::string_view key) const;
  TensorType TypeOf(std::string_view key) const;

  Tensor Read(std::string_view key) const;
  Tensor Read(std::string_view key, const TensorSlice& slice) const;
  // Overwrites `out`, which is of TypeOf(key).
  void ReadInto(std::string_view key, const Tensor& out) const;
  // Fails if Read would. It needs little memory, unless the tensor is of strings.
  void Verify(std::string_view key) const;
  // The data file of an entry that is not of slices, checked to be long enough.
  File FileOf(const proto::BundleEntryProto& entry) const;

 private:
  struct Shard {
    int64_t claimed_bytes = 0;
    FileSource source;
  };
  struct Piece {
    TensorSlice slice;
    const proto::BundleEntryProto* entry;
  };

  void ReadIndex(const File& index);
  [[noreturn]] void FailOnEntry(std::string_view key, std::string_view problem) const;
  // The stored pieces that `wanted` needs, checked against each other and the files' sizes.
  std::vector<Piece> PiecesFor(std::string_view key, const TensorSlice& wanted) const;
  void CheckPiece(std::string_view key, const Piece& piece, proto::DataType dtype) const;
  // For a plain dtype `out` may be absent, to check and keep nothing.
  void ReadPiece(std::string_view key, const proto::BundleEntryProto& entry,
                 const Tensor& out) const;
  void Assemble(std::string_view key, const std::vector<Piece>& pieces, const TensorSlice& wanted,
                const Tensor& out) const;

  std::string prefix_;
  int num_shards_ = 0;
  BundleEntries entries_;
  std::map<int, Shard> shards_;
};

// Writes a bundle of one shard, straight from the tensors' memory.
class BundleWriter {
 public:
  // `name` is the prefix, within the transaction's directory.
  BundleWriter(Transaction& transaction, std::string name);

  void Add(const std::string& key, const Tensor& tensor);
  void AddSlice(const std::string& key, const TensorSlice& slice, const Tensor& tensor);
  // Copies an entry of another bundle as it is stored, whatever its dtype.
  void AddStored(const std::string& key, proto::BundleEntryProto entry, const File& data);
  void Finish();

 private:
  void Store(const std::string& key, const Tensor& tensor);

  Transaction& transaction_;
  std::string name_;
  File data_;
  int64_t size_ = 0;
  BundleEntries entries_;
};

// Has the transaction delete the bundle called `name`, whatever its number of shards.
void RemoveBundle(Transaction& transaction, const std::string& name);

// Stages one bundle that has the tensors of several. Returns the files of those.
std::set<std::string> StageMerged(Transaction& transaction, const std::string& name,
                                  const std::vector<std::string>& prefixes);
// Makes one bundle of several, and then deletes those.
void MergeBundles(const std::vector<std::string>& prefixes, const std::string& merged);

}  // namespace capstan
