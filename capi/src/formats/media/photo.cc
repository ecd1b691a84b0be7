#include "formats/media/photo.h"

#include <algorithm>
#include <array>
#include <limits>

#include "cpu/signal/resample.h"
#include "formats/files/file.h"
#include "formats/media/byte_order.h"
#include "formats/media/exif.h"
#include "platform/memory.h"

namespace capstan {
namespace {

struct StoredPixels {
  Tensor image;  // Grey or colour, perhaps with alpha, in 8 or 16 bits.
  // Its height and width. The last row and column of a shrunken JPEG count only in part.
  std::array<float, 2> extent = {static_cast<float>(image.dim(0)),
                                 static_cast<float>(image.dim(1))};
};

StoredPixels PixelsOfJpeg(std::string_view file, const PhotoOptions& wanted) {
  const Dims shape = JpegShape(file);
  // libjpeg shrinks far faster than we do. Leaving us a factor of 2 keeps the result sharp.
  int ratio = wanted.height > 0 ? 8 : 1;
  while (ratio > 1 &&
         (shape[0] < 2 * ratio * wanted.height || shape[1] < 2 * ratio * wanted.width)) {
    ratio /= 2;
  }
  const auto shrunken = [&](int axis) {
    return static_cast<float>(shape[axis]) / static_cast<float>(ratio);
  };
  return {DecodeJpeg(file, {.ratio = ratio, .accurate = true, .strict = true}),
          {shrunken(0), shrunken(1)}};
}

Tensor PixelsOfPng(std::string_view file) {
  const std::string_view header = PngChunk(file, "IHDR").value_or("");
  Check(header.size() >= 10, "cannot decode the PNG: it has no header");
  const bool has_color = (header[9] & 2) != 0;
  const bool has_alpha = (header[9] & 4) != 0 || PngChunk(file, "tRNS");
  return DecodePng(file, (has_color ? 3 : 1) + (has_alpha ? 1 : 0),
                   header[8] == 16 ? DType::kUInt16 : DType::kUInt8);
}

Tensor PixelsOfBmp(std::string_view file) {
  Tensor stored = DecodeBmp(file, 0);
  const auto field = [&](uint64_t at) {
    Check(at + 4 <= file.size(), "cannot decode the BMP: the file is truncated");
    return LittleEndianAt(file, at, 4);
  };
  if (stored.dim(2) == 4) {
    if (field(30) == 0) return DecodeBmp(file, 3);
    Check(field(54) == 0xff0000 && field(58) == 0xff00 && field(62) == 0xff,
          "cannot decode a BMP whose colour masks are not those of 8-bit blue, green and red");
    return field(14) >= 56 && field(66) == 0xff000000 ? stored : DecodeBmp(file, 3);
  }
  if (stored.dim(2) == 3) return stored;
  const uint64_t palette = 14 + field(14);
  const uint64_t pixels = field(10);
  Tensor image = Tensor::Allocate(DType::kUInt8, {stored.dim(0), stored.dim(1), 3});
  auto* out = image.data<uint8_t>();
  for (const uint8_t index : stored.elements<uint8_t>()) {
    const uint64_t color = palette + uint64_t{4} * index;
    Check(color + 4 <= pixels, "cannot decode the BMP: its palette has no color {}", index);
    for (int i = 2; i >= 0; --i) *out++ = file[color + i];
  }
  return image;
}

StoredPixels PixelsOfFile(std::string_view file, ImageFormat format, const PhotoOptions& wanted) {
  if (format == ImageFormat::kJpeg) return PixelsOfJpeg(file, wanted);
  if (format == ImageFormat::kPng) return {PixelsOfPng(file)};
  if (format == ImageFormat::kBmp) return {PixelsOfBmp(file)};
  const Tensor frames = DecodeGif(file, /*only_first_frame=*/true, UINT8_MAX);
  return {frames.Reshaped(frames.shape().Slice(1))};
}

// Dropping the alpha would leave nothing of a black drawing on clear black.
template <typename Sample>
Tensor OnWhite(const Tensor& image) {
  constexpr uint32_t kWhite = std::numeric_limits<Sample>::max();
  const int64_t colors = image.dim(2) - 1;
  Tensor opaque = Tensor::Allocate(image.dtype(), {image.dim(0), image.dim(1), colors});
  auto* out = opaque.data<Sample>();
  const Sample* const end = image.data<Sample>() + image.size();
  for (const Sample* in = image.data<Sample>(); in < end; in += colors + 1) {
    for (int64_t i = 0; i < colors; ++i) {
      *out++ = kWhite - ((kWhite - in[i]) * in[colors] + kWhite / 2) / kWhite;
    }
  }
  return opaque;
}

Tensor ResizedPhoto(const StoredPixels& stored, const PhotoOptions& wanted) {
  const Tensor& image = stored.image;
  const Dims size = wanted.height > 0 ? Dims{wanted.height, wanted.width} : image.shape().dims();
  const auto scale_of = [&](int axis) {
    return static_cast<float>(size[axis]) / stored.extent[axis];
  };
  const auto along = [&](int axis) {
    const float scale = wanted.crops ? std::max(scale_of(0), scale_of(1)) : scale_of(axis);
    const float excess = stored.extent[axis] * (scale - scale_of(axis));
    return cpu::SampleByFilter(image.dim(axis), size[axis], cpu::FilterNamed("triangle"), scale,
                               -excess / 2, /*antialias=*/true);
  };
  Tensor resized = Tensor::Allocate(DType::kFloat32, {size[0], size[1], image.dim(2)});
  cpu::ResampleImages({1, image.dim(2), along(0), along(1)}, image.dtype(), image.raw(),
                      resized.data<float>());
  return resized;
}

// Turns it, gives it the channels, and brings `white` to 255.
Tensor FinishedPhoto(const Tensor& image, const Orientation& turn, int channels, float white) {
  const int64_t stored = image.dim(2);
  const int64_t row_size = image.dim(1) * stored;
  const float* const corner = image.data<float>() +
                              (turn.mirrors_rows ? image.size() - row_size : 0) +
                              (turn.mirrors_columns ? row_size - stored : 0);
  Dims size = {image.dim(0), image.dim(1)};
  Dims steps = {turn.mirrors_rows ? -row_size : row_size, turn.mirrors_columns ? -stored : stored};
  if (turn.transposes) {
    std::swap(size[0], size[1]);
    std::swap(steps[0], steps[1]);
  }
  Tensor photo = Tensor::Allocate(DType::kFloat32, {size[0], size[1], channels});
  float* out = photo.data<float>();
  const int64_t next = stored == 3 ? 1 : 0;
  for (int64_t y = 0; y < size[0]; ++y) {
    for (int64_t x = 0; x < size[1]; ++x) {
      const float* const in = corner + y * steps[0] + x * steps[1];
      if (channels == 3) {
        for (int i = 0; i < 3; ++i) *out++ = in[i * next];
      } else {
        *out++ = stored == 1 ? in[0] : 0.299F * in[0] + 0.587F * in[1] + 0.114F * in[2];
      }
    }
  }
  // Rounding may have left a sum of weights just above 1.
  const float gain = 255 / white;
  for (float& sample : photo.elements<float>()) sample = std::min(sample * gain, 255.0F);
  return photo;
}

}  // namespace

void PhotoOptions::Validate() const {
  constexpr int64_t kLongestSide = 1 << 16;
  Check((height == 0 && width == 0) ||
            (std::min(height, width) > 0 && std::max(height, width) <= kLongestSide),
        "an image's height and width must be from 1 to {}, got {} and {}", kLongestSide, height,
        width);
  Check(channels == 1 || channels == 3, "an image has 1 channel or 3, not {}", channels);
}

Tensor DecodePhoto(std::string_view file, const PhotoOptions& options) {
  options.Validate();
  const ImageFormat format = ImageFormatOf(file);
  const Orientation turn = OrientationOf(file, format);
  // It is turned last, when it is small.
  PhotoOptions unturned = options;
  if (turn.transposes) std::swap(unturned.height, unturned.width);
  StoredPixels stored = PixelsOfFile(file, format, unturned);
  Tensor& image = stored.image;
  const bool is_deep = image.dtype() == DType::kUInt16;
  if (image.dim(2) % 2 == 0) image = is_deep ? OnWhite<uint16_t>(image) : OnWhite<uint8_t>(image);
  return FinishedPhoto(ResizedPhoto(stored, unturned), turn, options.channels,
                       is_deep ? UINT16_MAX : UINT8_MAX);
}

Tensor ReadPhoto(const std::string& path, const PhotoOptions& options) {
  const std::string file = File::Open(path).ReadAll(MemoryLimit() / 4);
  try {
    return DecodePhoto(file, options);
  } catch (Error& error) {
    error.Prefix(fmt::format("the image '{}'", path));
    throw;
  }
}

}  // namespace capstan
