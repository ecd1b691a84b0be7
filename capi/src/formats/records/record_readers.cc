#include "formats/records/record_readers.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "formats/files/crc32c.h"
#include "platform/memory.h"

namespace capstan {
namespace {

int64_t LargestRecord() {
  return static_cast<int64_t>(std::min<size_t>(INT32_MAX, MemoryLimit() / 4));
}

[[noreturn]] void FailOnLength(const ByteStream& stream, std::string_view what) {
  Fail(Code::kResourceExhausted, "'{}': {} is longer than the limit of {} bytes", stream.path(),
       what, LargestRecord());
}

bool LooksLikeGzip(std::string_view start) { return start.starts_with("\x1f\x8b"); }

// Refuses what would otherwise come out as lines of nonsense.
void BeginText(ByteStream& stream) {
  const std::string_view start = stream.Peek();
  Check(!start.starts_with("\xff\xfe") && !start.starts_with("\xfe\xff"),
        "'{}' is UTF-16 or UTF-32 text; save it as UTF-8", stream.path());
  Check(!LooksLikeGzip(start), "'{}' is compressed; give the compression type GZIP", stream.path());
  if (start.starts_with("\xef\xbb\xbf")) stream.Consume(3);
}

class TfRecordReader final : public RecordReader {
 public:
  explicit TfRecordReader(ByteStream stream) : stream_(std::move(stream)) {}

  bool Next(std::string& record) override {
    place_ = stream_.position();
    if (stream_.Peek().empty()) return false;
    const bool may_be_gzip = place_ == 0 && LooksLikeGzip(stream_.Peek());
    uint64_t length = 0;
    if (!ReadChecked(sizeof(length), record)) {
      FailOnRecord(may_be_gzip   ? "is corrupt; the file seems to need the compression type GZIP"
                   : place_ == 0 ? "is corrupt; is this a TFRecord file, with this compression?"
                                 : "has a corrupt length");
    }
    std::memcpy(&length, record.data(), sizeof(length));
    // Asking for the size is a system call, which a short record is not worth.
    const int64_t remaining = length > kShortRecord ? stream_.Remaining() : -1;
    if (remaining >= 0 && std::cmp_greater(length, remaining)) FailOnRecord("is truncated");
    if (std::cmp_greater(length, limit_)) {
      FailOnLength(stream_, fmt::format("the record at byte {}", place_));
    }
    if (remaining >= 0) record.reserve(length + sizeof(uint32_t));
    if (!ReadChecked(static_cast<int64_t>(length), record)) FailOnRecord("is corrupt");
    return true;
  }

 private:
  static constexpr uint64_t kShortRecord = 1 << 16;

  [[noreturn]] void FailOnRecord(std::string_view problem) const {
    Fail(Code::kDataLoss, "'{}': the record at byte {} {}", stream_.path(), place_, problem);
  }

  bool ReadChecked(int64_t length, std::string& out) {
    uint32_t stored = 0;
    out.clear();
    if (!stream_.Append(length + int64_t{sizeof(stored)}, out)) FailOnRecord("is truncated");
    std::memcpy(&stored, out.data() + length, sizeof(stored));
    out.resize(length);
    return stored == MaskCrc(Crc32c(out));
  }

  ByteStream stream_;
  const int64_t limit_ = LargestRecord();
};

class LineReader final : public RecordReader {
 public:
  explicit LineReader(ByteStream stream) : stream_(std::move(stream)) { BeginText(stream_); }

  bool Next(std::string& line) override {
    line.clear();
    bool is_whole = false;
    for (std::string_view bytes; !is_whole && !(bytes = stream_.Peek()).empty();) {
      const size_t length = std::min(bytes.find('\n'), bytes.size());
      if (std::cmp_greater(line.size() + length, limit_)) {
        FailOnLength(stream_, fmt::format("line {}", place_ + 1));
      }
      line += bytes.substr(0, length);
      is_whole = length < bytes.size();
      stream_.Consume(length + (is_whole ? 1 : 0));
    }
    if (const size_t first = line.find('\r'); first != line.npos) {
      Check(is_whole || place_ > 0 || line.find_first_not_of('\r', first) == line.npos,
            "the lines of '{}' end in a carriage return alone; save it with line feeds",
            stream_.path());
      std::erase(line, '\r');
    }
    ++place_;
    return is_whole || !line.empty();
  }

 private:
  ByteStream stream_;
  const int64_t limit_ = LargestRecord();
};

// It reads as far ahead as the footer is long, since a compressed file does not tell its length.
class FixedRecordReader final : public RecordReader {
 public:
  FixedRecordReader(ByteStream stream, const FixedLayout& layout)
      : stream_(std::move(stream)), layout_(layout) {
    place_ = -1;
    const bool has_header = stream_.Skip(layout.header_bytes);
    const int64_t rest = stream_.Remaining();
    if (layout.allows_remainder) return;
    const int64_t body = rest - layout.footer_bytes;
    if (!has_header || (rest >= 0 && (body < 0 || body % layout.record_bytes != 0))) {
      FailToFit(Code::kInvalidArgument);
    }
  }

  bool Next(std::string& record) override {
    if (place_ >= 0) {
      stream_.Skip(layout_.hop_bytes - std::ssize(ahead_));
      ahead_.erase(0, layout_.hop_bytes);
    }
    if (!stream_.Append(layout_.record_bytes + layout_.footer_bytes - std::ssize(ahead_), ahead_)) {
      if (layout_.allows_remainder || std::ssize(ahead_) == layout_.footer_bytes) return false;
      FailToFit(Code::kDataLoss);
    }
    record.assign(ahead_, 0, layout_.record_bytes);
    ++place_;
    return true;
  }

 private:
  [[noreturn]] void FailToFit(Code code) const {
    Fail(code, "'{}' is not a header of {} bytes, whole records of {} and a footer of {}",
         stream_.path(), layout_.header_bytes, layout_.record_bytes, layout_.footer_bytes);
  }

  ByteStream stream_;
  const FixedLayout layout_;
  std::string ahead_;
};

}  // namespace

Compression CompressionOfTfRecords(const File& file) {
  const std::string head = file.ReadUpTo(0, 12);
  if (head.size() == 12 && head.ends_with(BytesOfInteger(MaskCrc(Crc32c(head.substr(0, 8)))))) {
    return Compression::kNone;
  }
  if (LooksLikeGzip(head)) return Compression::kGzip;
  return head.starts_with('\x78') ? Compression::kZlib : Compression::kNone;
}

std::unique_ptr<RecordReader> ReadTfRecords(ByteStream stream) {
  return std::make_unique<TfRecordReader>(std::move(stream));
}

std::unique_ptr<RecordReader> ReadTextLines(ByteStream stream) {
  return std::make_unique<LineReader>(std::move(stream));
}

void FixedLayout::Validate() const {
  Check(record_bytes > 0, "record_bytes must be positive, got {}", record_bytes);
  Check(header_bytes >= 0 && footer_bytes >= 0 && hop_bytes > 0,
        "header_bytes, footer_bytes and hop_bytes must not be negative, got {}, {} and {}",
        header_bytes, footer_bytes, hop_bytes);
  if (record_bytes > LargestRecord() - footer_bytes) {
    Fail(Code::kResourceExhausted, "a record and the footer may have {} bytes, not {} and {}",
         LargestRecord(), record_bytes, footer_bytes);
  }
}

std::unique_ptr<RecordReader> ReadFixedRecords(ByteStream stream, const FixedLayout& layout) {
  layout.Validate();
  return std::make_unique<FixedRecordReader>(std::move(stream), layout);
}

CsvReader::CsvReader(ByteStream stream, char delimiter, bool has_quotes)
    : stream_(std::move(stream)),
      delimiter_(static_cast<unsigned char>(delimiter)),
      has_quotes_(has_quotes),
      limit_(LargestRecord()) {
  BeginText(stream_);
}

void CsvReader::FailOnRecord(std::string_view problem) const {
  Fail(Code::kInvalidArgument, "'{}', line {}: {}", stream_.path(), first_line_, problem);
}

int CsvReader::Take() {
  const std::string_view bytes = stream_.Peek();
  if (bytes.empty()) return kEnd;
  if (++record_bytes_ > limit_) {
    FailOnLength(stream_, fmt::format("the record on line {}", first_line_));
  }
  stream_.Consume(1);
  if (bytes[0] == '\n') ++line_;
  return static_cast<unsigned char>(bytes[0]);
}

bool CsvReader::TakeIf(char wanted) { return stream_.Peek().starts_with(wanted) && Take() != kEnd; }

bool CsvReader::EndsField(int next) const {
  return next == delimiter_ || next == '\n' || next == '\r' || next == kEnd;
}

int CsvReader::ReadPlain(std::string& field) {
  int next = Take();
  for (; !EndsField(next); next = Take()) {
    if (has_quotes_ && next == '"') problem_ = "a field has a quote, but is not in quotes";
    field += static_cast<char>(next);
  }
  return next;
}

int CsvReader::ReadQuoted(std::string& field) {
  for (int next = Take(); next != kEnd; next = Take()) {
    if (next == '"') {
      next = Take();
      if (EndsField(next)) return next;
      if (next != '"') problem_ = "a quote inside a field must be doubled";
    }
    field += static_cast<char>(next);
  }
  problem_ = "a quote is never closed";
  return kEnd;
}

bool CsvReader::Next(std::vector<std::string>& fields) {
  fields.clear();
  if (stream_.Peek().empty()) return false;
  first_line_ = line_;
  record_bytes_ = 0;
  problem_ = nullptr;
  int last = delimiter_;
  while (last == delimiter_) {
    record_bytes_ += int64_t{sizeof(std::string)};
    std::string& field = fields.emplace_back();
    last = has_quotes_ && TakeIf('"') ? ReadQuoted(field) : ReadPlain(field);
  }
  if (last == '\r' && !TakeIf('\n')) ++line_;
  // The whole record has been read, so the next call finds the next one.
  if (problem_ != nullptr) FailOnRecord(problem_);
  return true;
}

}  // namespace capstan
