#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "core/tensor.h"

// Image files, to and from tensors of [height, width, channels], with TensorFlow's pixels.
// Where a decoder takes `channels`, 0 stands for those of the file.

namespace capstan {

enum class ImageFormat : uint8_t { kJpeg, kPng, kGif, kBmp };

std::string ToString(ImageFormat format);

// Both go by the first 16 bytes. The second names a kind of image that we do not decode, or is
// empty.
std::optional<ImageFormat> KnownImageFormat(std::string_view file);
std::string_view ForeignImageFormat(std::string_view file);
// Fails for any other file.
ImageFormat ImageFormatOf(std::string_view file);

// Fails for more pixels than TensorFlow takes, or for none.
void CheckImageSize(ImageFormat format, int64_t height, int64_t width);

struct ImageRegion {
  int64_t top, left, height, width;
};

struct JpegDecoding {
  int channels = 0;
  int ratio = 1;  // 1, 2, 4 or 8 times smaller.
  bool fancy_upscaling = true;
  bool accurate = false;
  // For a truncated file: whether to make up the rest, and else how many of the rows must be there.
  bool recovers = false;
  float acceptable_fraction = 1;
  // Whether damage that libjpeg would paint over is an error.
  bool strict = false;
  std::optional<ImageRegion> crop;  // Of the smaller image.
};

struct JpegEncoding {
  int quality = 95;
  bool progressive = false;
  bool optimizes_size = false;
  bool downsamples_chroma = true;
  bool density_in_centimeters = false;
  uint16_t x_density = 300;
  uint16_t y_density = 300;
  std::string_view xmp_metadata;
};

Tensor DecodeJpeg(std::string_view file, const JpegDecoding& options);
// From the header alone. A CMYK file has 4 channels here.
Dims JpegShape(std::string_view file);
// Takes uint8 with 1 or 3 channels.
std::string EncodeJpeg(const Tensor& image, const JpegEncoding& options);

// `dtype` is uint8 or uint16.
Tensor DecodePng(std::string_view file, int channels, DType dtype);
// The contents of the first chunk of that name.
std::optional<std::string_view> PngChunk(std::string_view file, std::string_view name);
// Takes uint8 or uint16 with 1 to 4 channels. `compression` is zlib's level.
std::string EncodePng(const Tensor& image, int compression);

// Gives uint8[frames, height, width, 3]. `background` is the grey of what no frame paints.
Tensor DecodeGif(std::string_view file, bool only_first_frame, uint8_t background = 0);

Tensor DecodeBmp(std::string_view file, int channels);

}  // namespace capstan
