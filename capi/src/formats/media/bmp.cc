// As in TensorFlow, pixels are taken as they are stored: a palette and colour masks are ignored.

#include <cstdlib>

#include "formats/media/byte_order.h"
#include "formats/media/images.h"

namespace capstan {

Tensor DecodeBmp(std::string_view file, int channels) {
  Check(file.size() >= 34, "cannot decode the BMP: the file is truncated");
  const uint64_t first_pixel = LittleEndianAt(file, 10, 4);
  const int64_t width = static_cast<int32_t>(LittleEndianAt(file, 18, 4));
  const int64_t signed_height = static_cast<int32_t>(LittleEndianAt(file, 22, 4));
  const uint64_t bits = LittleEndianAt(file, 28, 2);
  const uint64_t compression = LittleEndianAt(file, 30, 4);
  Check(LittleEndianAt(file, 14, 4) != 12, "cannot decode a BMP with the header of OS/2");
  Check(bits == 8 || bits == 24 || bits == 32, "a BMP must have 8, 24 or 32 bits a pixel, got {}",
        bits);
  // The other two only give masks.
  Check(compression == 0 || compression == 3 || compression == 6,
        "cannot decode a compressed BMP: its method is {}", compression);
  const int64_t height = std::abs(signed_height);
  CheckImageSize(ImageFormat::kBmp, height, width);
  const auto stored = static_cast<int>(bits / 8);
  const int64_t row_bytes = CeilDivide(width * stored, 4) * 4;
  Check(first_pixel + height * row_bytes <= file.size(),
        "cannot decode the BMP: the file is truncated, since {} bytes cannot hold {} by {} pixels",
        file.size(), height, width);
  Check(channels != 1, "channels must be 0, 3 or 4 for a BMP, got 1");
  if (channels == 0) channels = stored;

  Tensor image = Tensor::Allocate(DType::kUInt8, {height, width, channels});
  auto* out = image.data<uint8_t>();
  for (int64_t y = 0; y < height; ++y) {
    const int64_t row = signed_height < 0 ? y : height - 1 - y;
    const auto* in = reinterpret_cast<const uint8_t*>(&file[first_pixel + row * row_bytes]);
    for (int64_t x = 0; x < width; ++x, in += stored) {
      for (int i = 0; i < channels && i < 3; ++i) *out++ = in[stored == 1 ? 0 : 2 - i];
      if (channels == 4) *out++ = stored == 4 ? in[3] : UINT8_MAX;
    }
  }
  return image;
}

}  // namespace capstan
