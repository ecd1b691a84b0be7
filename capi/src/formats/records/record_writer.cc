#include "formats/records/record_writer.h"

#include <utility>

#include "formats/files/crc32c.h"

namespace capstan {

void AppendTfRecord(std::string_view record, std::string& out) {
  const uint64_t length = record.size();
  for (const std::string_view bytes : {BytesOfInteger(length), record}) {
    const uint32_t crc = MaskCrc(Crc32c(bytes));
    out.append(bytes).append(BytesOfInteger(crc));
  }
}

TfRecordWriter::TfRecordWriter(const std::string& path, Compression compression)
    : file_(File::Create(path)) {
  if (compression != Compression::kNone) deflater_.emplace(compression);
}

void TfRecordWriter::Write(std::string_view record) {
  constexpr size_t kPieceBytes = 1 << 17;
  std::string framed;
  AppendTfRecord(record, deflater_ ? framed : unwritten_);
  if (deflater_) deflater_->Deflate(framed, unwritten_);
  if (unwritten_.size() >= kPieceBytes) file_.Append(std::exchange(unwritten_, ""));
}

void TfRecordWriter::Close() {
  if (deflater_) deflater_->Finish(unwritten_);
  file_.Append(unwritten_);
  file_.Sync();
  file_.Close();
}

}  // namespace capstan
