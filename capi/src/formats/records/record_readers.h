#pragma once

#include <memory>
#include <string>
#include <vector>

#include "formats/records/byte_stream.h"

// Files that hold one record after another. An error names the file and the place. Reading may go
// on after kInvalidArgument, and after no other. A record may have up to 2 GiB, or a quarter of the
// machine's memory if that is less.

namespace capstan {

class RecordReader {
 public:
  virtual ~RecordReader() = default;
  // False at the end.
  virtual bool Next(std::string& record) = 0;
  // What TensorFlow 1's readers call the last record: a byte offset, a line or a record number.
  int64_t place() const { return place_; }

 protected:
  int64_t place_ = 0;
};

// That of a TFRecord file. A plain one is told by the checksum of its first length.
Compression CompressionOfTfRecords(const File& file);
// It checks both checksums of each record.
std::unique_ptr<RecordReader> ReadTfRecords(ByteStream stream);

// It drops a UTF-8 byte-order mark, and as TensorFlow does, every carriage return.
std::unique_ptr<RecordReader> ReadTextLines(ByteStream stream);

struct FixedLayout {
  // Fails unless the sizes make sense.
  void Validate() const;

  int64_t header_bytes = 0;
  int64_t record_bytes = 1;
  int64_t footer_bytes = 0;
  int64_t hop_bytes = record_bytes;  // From the start of one record to that of the next.
  bool allows_remainder = false;
};
std::unique_ptr<RecordReader> ReadFixedRecords(ByteStream stream, const FixedLayout& layout);

// RFC 4180, with any kind of line end.
class CsvReader {
 public:
  CsvReader(ByteStream stream, char delimiter, bool has_quotes);

  // False at the end.
  bool Next(std::vector<std::string>& fields);
  // Fails with kInvalidArgument, naming the line on which the last record began.
  [[noreturn]] void FailOnRecord(std::string_view problem) const;

 private:
  static constexpr int kEnd = -1;

  int Take();
  bool TakeIf(char wanted);
  // Each returns what ended the field: the delimiter, a line end or kEnd.
  int ReadPlain(std::string& field);
  int ReadQuoted(std::string& field);
  bool EndsField(int next) const;

  ByteStream stream_;
  const int delimiter_;
  const bool has_quotes_;
  const int64_t limit_;
  int64_t line_ = 1;
  int64_t first_line_ = 1;
  int64_t record_bytes_ = 0;
  const char* problem_ = nullptr;
};

}  // namespace capstan
