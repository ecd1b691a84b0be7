// The settings' two lowest bits give the compression, and the others vary the reader.

#include "record_files.h"

#include <algorithm>

#include "formats/files/crc32c.h"
#include "formats/records/record_readers.h"

namespace capstan::fuzz {
namespace {

struct RecordInput {
  explicit RecordInput(std::string_view input)
      : settings(input.empty() ? 0 : static_cast<unsigned char>(input[0])),
        bytes(input.substr(input.empty() ? 0 : 1)) {}

  ByteStream Stream() const {
    return {File::InMemory("fuzzed", bytes), static_cast<Compression>(settings % 4 % 3)};
  }

  int settings;
  std::string bytes;
};

// Every call must use some of the file, even one that fails on a bad record.
template <typename Next>
void ReadToEnd(const RecordInput& input, const Next& next) {
  constexpr size_t kMostExpansion = 1100;  // Of deflate.
  constexpr size_t kMostRecords = 20000;
  for (size_t calls = 0; calls < kMostRecords; ++calls) {
    if (calls > input.bytes.size() * (input.settings % 4 % 3 == 0 ? 1 : kMostExpansion)) {
      ReportFinding("there are more records than bytes");
    }
    try {
      if (!next()) return;
    } catch (const Error& error) {
      if (error.code() != Code::kInvalidArgument) throw;
    }
  }
}

void ReadRecords(const RecordInput& input, RecordReader& reader) {
  std::string record;
  ReadToEnd(input, [&] { return reader.Next(record); });
}

}  // namespace

void ReadRecordFile(std::string_view text) {
  RecordInput input(text);
  if ((input.settings & 8) != 0) {
    const int sizes = input.settings >> 4;
    const FixedLayout layout{sizes % 3, sizes + 1, sizes % 5, sizes % 7 + 1, sizes % 2 != 0};
    return ReadRecords(input, *ReadFixedRecords(input.Stream(), layout));
  }
  // A mutant's first length gets a good checksum, or it would never be looked at.
  if ((input.settings & 4) != 0 && input.bytes.size() >= 12) {
    const uint32_t crc = MaskCrc(Crc32c(std::string_view(input.bytes).substr(0, 8)));
    input.bytes.replace(8, 4, BytesOfInteger(crc));
  }
  ReadRecords(input, *ReadTfRecords(input.Stream()));
}

void ReadLineFile(std::string_view text) {
  const RecordInput input(text);
  ReadRecords(input, *ReadTextLines(input.Stream()));
}

void ReadCsvFile(std::string_view text) {
  const RecordInput input(text);
  CsvReader reader(input.Stream(), ",,,;\t\n\"\r"[input.settings >> 5], (input.settings & 4) == 0);
  std::vector<std::string> fields;
  ReadToEnd(input, [&] { return reader.Next(fields); });
}

std::string MutateRecordFile(std::string_view input, Dice& dice) {
  constexpr std::string_view kMarks = "\r\n\",\xff";
  std::string bytes(input);
  const size_t at = dice.Below(bytes.size() + 1);
  const char other = dice.OneIn(2) ? dice.Pick(kMarks) : static_cast<char>(dice.Below(256));
  if (dice.OneIn(5)) return bytes.substr(0, at);
  return bytes.replace(at, dice.Below(3), dice.Below(3), other);
}

}  // namespace capstan::fuzz
