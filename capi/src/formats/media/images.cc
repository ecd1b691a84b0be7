#include "formats/media/images.h"

namespace capstan {

std::string ToString(ImageFormat format) {
  constexpr const char* kNames[] = {"JPEG", "PNG", "GIF", "BMP"};
  return kNames[static_cast<int>(format)];
}

std::optional<ImageFormat> KnownImageFormat(std::string_view file) {
  if (file.starts_with("\xff\xd8\xff")) return ImageFormat::kJpeg;
  if (file.starts_with("\x89PNG\r\n\x1a\n")) return ImageFormat::kPng;
  if (file.starts_with("GIF8")) return ImageFormat::kGif;
  if (file.starts_with("BM")) return ImageFormat::kBmp;
  return {};
}

std::string_view ForeignImageFormat(std::string_view file) {
  using namespace std::string_view_literals;
  struct Mark {
    size_t at;
    std::string_view bytes;
    std::string_view format;
  };
  constexpr Mark kMarks[] = {
      {8, "WEBP", "WebP"},        {0, "II*\0"sv, "TIFF"},       {0, "MM\0*"sv, "TIFF"},
      {4, "ftyphei", "HEIC"},     {4, "ftypmif1", "HEIC"},      {4, "ftypavi", "AVIF"},
      {4, "JXL \r\n", "JPEG XL"}, {4, "jP  \r\n", "JPEG 2000"}, {0, "8BPS\0"sv, "Photoshop's"}};
  for (const Mark& mark : kMarks) {
    if (file.size() > mark.at && file.substr(mark.at).starts_with(mark.bytes)) return mark.format;
  }
  return {};
}

ImageFormat ImageFormatOf(std::string_view file) {
  if (const std::optional<ImageFormat> format = KnownImageFormat(file)) return *format;
  Check(!file.empty(), "contents is empty");
  // Such files often hide among downloaded images, under the name of a JPEG.
  const std::string_view foreign = ForeignImageFormat(file);
  Fail(Code::kInvalidArgument, "contents must be a JPEG, PNG, GIF or BMP file, but is {}",
       foreign.empty() ? "of an unknown format" : foreign);
}

void CheckImageSize(ImageFormat format, int64_t height, int64_t width) {
  constexpr int64_t kMostPixels = (int64_t{1} << 29) - 1;
  Check(height > 0 && width > 0, "a {} cannot be {} pixels high and {} wide", format, height,
        width);
  Check(height <= kMostPixels / width, "a {} of {} by {} pixels is above the limit of {} pixels",
        format, height, width, kMostPixels);
}

}  // namespace capstan
