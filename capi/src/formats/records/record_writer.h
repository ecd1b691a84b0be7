#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "formats/files/compression.h"
#include "formats/files/file.h"

namespace capstan {

// A length of 8 bytes and its checksum, then the data and its checksum.
void AppendTfRecord(std::string_view record, std::string& out);

class TfRecordWriter {
 public:
  TfRecordWriter(const std::string& path, Compression compression);

  void Write(std::string_view record);
  // The file is on the disk when this returns.
  void Close();

 private:
  File file_;
  std::optional<Deflater> deflater_;
  std::string unwritten_;
};

}  // namespace capstan
