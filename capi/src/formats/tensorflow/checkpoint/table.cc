#include "formats/tensorflow/checkpoint/table.h"

#include <leveldb/env.h>
#include <leveldb/iterator.h>
#include <leveldb/table.h>
#include <leveldb/table_builder.h>

#include <memory>
#include <new>

namespace capstan {
namespace {

constexpr size_t kMaxTableBytes = size_t{1} << 31;
// How much larger than the file its entries may be. Sharing key prefixes gives at most 16.
constexpr size_t kMaxExpansion = 64;
// A block's restart count, type and checksum.
constexpr size_t kSmallestBlock = 9;

class TableSource final : public leveldb::RandomAccessFile {
 public:
  explicit TableSource(std::string_view bytes) : bytes_(bytes), budget_(2 * bytes.size()) {}

  leveldb::Status Read(uint64_t offset, size_t size, leveldb::Slice* result,
                       char* /*scratch*/) const override {
    // A tiny size is a huge one that overflowed in LevelDB, which would then read past the block.
    // The budget stops an index that lists one block over and over.
    if (size < kSmallestBlock || size > budget_ || offset > bytes_.size() ||
        size > bytes_.size() - offset) {
      return leveldb::Status::Corruption("a block is out of range");
    }
    budget_ -= size;
    *result = {bytes_.data() + offset, size};
    return leveldb::Status::OK();
  }

 private:
  std::string_view bytes_;
  mutable size_t budget_;
};

class TableSink final : public leveldb::WritableFile {
 public:
  leveldb::Status Append(const leveldb::Slice& data) override {
    bytes.append(data.data(), data.size());
    return leveldb::Status::OK();
  }
  leveldb::Status Close() override { return leveldb::Status::OK(); }
  leveldb::Status Flush() override { return leveldb::Status::OK(); }
  leveldb::Status Sync() override { return leveldb::Status::OK(); }

  std::string bytes;
};

leveldb::Status Decode(std::string_view bytes, Table& entries) {
  TableSource source(bytes);
  leveldb::Options options;
  options.paranoid_checks = true;
  leveldb::Table* opened = nullptr;
  leveldb::Status status = leveldb::Table::Open(options, &source, bytes.size(), &opened);
  if (!status.ok()) return status;
  const std::unique_ptr<leveldb::Table> table(opened);

  leveldb::ReadOptions reading;
  reading.verify_checksums = true;
  const std::unique_ptr<leveldb::Iterator> entry(table->NewIterator(reading));
  size_t total = 0;
  for (entry->SeekToFirst(); entry->Valid(); entry->Next()) {
    total += entry->key().size() + entry->value().size();
    if (total > kMaxExpansion * bytes.size()) return leveldb::Status::Corruption("oversized keys");
    if (!entries.emplace(entry->key().ToString(), entry->value().ToString()).second) {
      return leveldb::Status::Corruption("a key is repeated");
    }
  }
  return entry->status();
}

}  // namespace

Table ReadTable(const File& file) {
  const std::string bytes = file.ReadAll(kMaxTableBytes);
  Table entries;
  leveldb::Status status;
  try {
    status = Decode(bytes, entries);
  } catch (const std::bad_alloc&) {
    // LevelDB reserves a block's memory before it looks at the file.
    status = leveldb::Status::Corruption("a block is too large");
  }
  if (!status.ok()) {
    Fail(Code::kDataLoss, "'{}' is truncated or corrupt ({})", file.path(), status.ToString());
  }
  return entries;
}

std::string EncodeTable(const Table& table) {
  leveldb::Options options;
  options.compression = leveldb::kNoCompression;
  TableSink sink;
  leveldb::TableBuilder builder(options, &sink);
  for (const auto& [key, value] : table) builder.Add(key, value);
  builder.Finish();
  return std::move(sink.bytes);
}

}  // namespace capstan
