#include "formats/media/exif.h"

#include "formats/media/byte_order.h"

namespace capstan {
namespace {

constexpr std::string_view kExifMark("Exif\0\0", 6);

std::string_view ExifOfJpeg(std::string_view file) {
  // Anything between segments is passed over, as libjpeg does.
  for (size_t at = 2; (at = file.find('\xff', at)) != file.npos && at + 4 <= file.size();) {
    const char marker = file[at + 1];
    if (marker == '\xda') break;  // The pixels begin.
    if (marker == '\xff' || marker == 0) {
      ++at;
      continue;
    }
    const size_t length = BigEndianAt(file, at + 2, 2);
    const std::string_view contents = file.substr(at + 4, length < 2 ? 0 : length - 2);
    if (marker == '\xe1' && contents.starts_with(kExifMark)) return contents;
    at += 4 + contents.size();
  }
  return {};
}

// The data is laid out as a TIFF file: a directory of tagged values, in either byte order.
uint64_t OrientationTagIn(std::string_view tiff) {
  constexpr uint64_t kOrientationTag = 0x112;
  constexpr uint64_t kLongType = 4;
  constexpr uint64_t kEntryBytes = 12;
  if (tiff.starts_with(kExifMark)) tiff.remove_prefix(kExifMark.size());
  const auto number = [&](uint64_t at, size_t bytes) -> uint64_t {
    if (at + bytes > tiff.size()) return 0;
    return tiff[0] == 'M' ? BigEndianAt(tiff, at, bytes) : LittleEndianAt(tiff, at, bytes);
  };
  const uint64_t directory = number(4, 4);
  for (uint64_t i = 0; i < number(directory, 2); ++i) {
    const uint64_t entry = directory + 2 + i * kEntryBytes;
    if (number(entry, 2) != kOrientationTag) continue;
    return number(entry + 8, number(entry + 2, 2) == kLongType ? 4 : 2);
  }
  return 0;
}

}  // namespace

Orientation OrientationOf(std::string_view file, ImageFormat format) {
  std::string_view exif;
  if (format == ImageFormat::kJpeg) exif = ExifOfJpeg(file);
  if (format == ImageFormat::kPng) exif = PngChunk(file, "eXIf").value_or("");
  const uint64_t tag = OrientationTagIn(exif);
  return {.mirrors_rows = tag == 3 || tag == 4 || tag == 6 || tag == 7,
          .mirrors_columns = tag == 2 || tag == 3 || tag == 7 || tag == 8,
          .transposes = tag >= 5 && tag <= 8};
}

}  // namespace capstan
