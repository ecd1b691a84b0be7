#include "formats/media/images.h"

namespace capstan {

std::string ToString(ImageFormat format) {
  constexpr const char* kNames[] = {"JPEG", "PNG", "GIF", "BMP"};
  return kNames[static_cast<int>(format)];
}

ImageFormat ImageFormatOf(std::string_view file) {
  if (file.starts_with("\xff\xd8\xff")) return ImageFormat::kJpeg;
  if (file.starts_with("\x89PNG\r\n\x1a\n")) return ImageFormat::kPng;
  if (file.starts_with("GIF8")) return ImageFormat::kGif;
  if (file.starts_with("BM")) return ImageFormat::kBmp;
  Check(!file.empty(), "contents is empty");
  // Such files often hide among downloaded images, under the name of a JPEG.
  const bool is_webp = file.starts_with("RIFF") && file.find("WEBP") == 8;
  Fail(Code::kInvalidArgument, "contents must be a JPEG, PNG, GIF or BMP file, but is {}",
       is_webp ? "WebP" : "of an unknown format");
}

void CheckImageSize(ImageFormat format, int64_t height, int64_t width) {
  constexpr int64_t kMostPixels = (int64_t{1} << 29) - 1;
  Check(height > 0 && width > 0, "a {} cannot be {} pixels high and {} wide", format, height,
        width);
  Check(height <= kMostPixels / width, "a {} of {} by {} pixels is above the limit of {} pixels",
        format, height, width, kMostPixels);
}

}  // namespace capstan
