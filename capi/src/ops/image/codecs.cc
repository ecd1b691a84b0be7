// The ops that decode and encode image files. As in TensorFlow, the decoders for JPEG, PNG and GIF
// take each other's files, since models rely on that.

#include "core/tstring.h"
#include "formats/media/images.h"
#include "ops/op_family.h"
#include "runtime/table/image_layout.h"

namespace capstan {
namespace {

// What becomes of a GIF's frames.
enum class Frames : uint8_t { kOnlyOne, kFirst, kAll };

int WantedChannels(const ShapeContext& c) {
  const auto channels = c.attr<int64_t>("channels");
  Check(channels == 0 || channels == 1 || channels == 3 || channels == 4,
        "channels must be 0, 1, 3 or 4, got {}", channels);
  return static_cast<int>(channels);
}

void DecodedShape(ShapeContext& c) {
  c.WithRank(0, 0);
  const int channels = WantedChannels(c);
  c.SetShape(0, {kUnknownDim, kUnknownDim, channels == 0 ? kUnknownDim : channels});
}

JpegDecoding JpegDecodingOf(const ShapeContext& c) {
  const auto ratio = c.attr<int64_t>("ratio");
  const auto& method = c.attr<std::string>("dct_method");
  Check(ratio == 1 || ratio == 2 || ratio == 4 || ratio == 8, "ratio must be 1, 2, 4 or 8, got {}",
        ratio);
  Check(method.empty() || method == "INTEGER_FAST" || method == "INTEGER_ACCURATE",
        "dct_method must be empty, INTEGER_FAST or INTEGER_ACCURATE, got '{}'", method);
  return {.channels = WantedChannels(c),
          .ratio = static_cast<int>(ratio),
          .fancy_upscaling = c.attr<bool>("fancy_upscaling"),
          .accurate = method == "INTEGER_ACCURATE",
          .recovers = c.attr<bool>("try_recover_truncated"),
          .acceptable_fraction = c.attr<float>("acceptable_fraction")};
}

void DecodedJpegShape(ShapeContext& c) {
  JpegDecodingOf(c);
  DecodedShape(c);
}

void CroppedJpegShape(ShapeContext& c) {
  DecodedJpegShape(c);
  const Shape window = ListedShape(c, 1, 4);
  c.SetShape(0, {window[2], window[3], c.output_shape(0)[2]});
}

// The file, which must be of this format.
std::string_view ContentsAs(const KernelContext& c, ImageFormat expected) {
  const std::string_view file = c.input(0).ToStringView();
  const ImageFormat format = ImageFormatOf(file);
  Check(format == expected, "contents is a {}, not a {}: use DecodeImage", format, expected);
  return file;
}

Tensor DecodeFrames(std::string_view file, int channels, Frames frames) {
  Check(channels == 0 || channels == 3, "channels must be 0 or 3 for a GIF, got {}", channels);
  Tensor movie = DecodeGif(file, frames == Frames::kFirst);
  if (frames == Frames::kAll) return movie;
  Check(movie.dim(0) == 1, "contents is a GIF of {} frames: use DecodeGif or DecodeImage",
        movie.dim(0));
  return movie.Reshaped(movie.shape().Slice(1));
}

// TensorFlow shifts bytes to make uint16, and multiplies by a reciprocal to make float32.
Tensor ScaledTo(DType dtype, const Tensor& image) {
  Tensor scaled = Converted(image, dtype);
  if (dtype == image.dtype()) return scaled;
  if (dtype == DType::kUInt16) {
    for (uint16_t& sample : scaled.elements<uint16_t>()) sample <<= 8;
    return scaled;
  }
  const auto unit = static_cast<float>(1.0 / (image.dtype() == DType::kUInt8 ? 255 : 65535));
  for (float& sample : scaled.elements<float>()) sample *= unit;
  return scaled;
}

// Of `options`, a file that is no JPEG takes only the channels.
Tensor DecodeAny(const KernelContext& c, const JpegDecoding& options, Frames frames) {
  const std::string_view file = c.input(0).ToStringView();
  const DType dtype = c.output_dtype(0);
  const ImageFormat format = ImageFormatOf(file);
  if (format == ImageFormat::kJpeg) return ScaledTo(dtype, DecodeJpeg(file, options));
  if (format == ImageFormat::kPng) {
    const DType samples = dtype == DType::kUInt8 ? dtype : DType::kUInt16;
    return ScaledTo(dtype, DecodePng(file, options.channels, samples));
  }
  if (format == ImageFormat::kGif) {
    return ScaledTo(dtype, DecodeFrames(file, options.channels, frames));
  }
  Check(c.op().name() == "DecodeImage", "contents is a BMP: use DecodeBmp or DecodeImage");
  return ScaledTo(dtype, DecodeBmp(file, options.channels));
}

int CheckedQuality(int64_t quality) {
  Check(quality >= 0 && quality <= 100, "quality must be in [0, 100], got {}", quality);
  return static_cast<int>(quality);
}

JpegEncoding JpegEncodingOf(const ShapeContext& c) {
  const auto density = [&](AttrName name) {
    const auto value = c.attr<int64_t>(name);
    Check(value >= 0 && value <= UINT16_MAX, "{} must be in [0, 65535], got {}", name.text(),
          value);
    return static_cast<uint16_t>(value);
  };
  return {.quality = CheckedQuality(c.attr<int64_t>("quality")),
          .progressive = c.attr<bool>("progressive"),
          .optimizes_size = c.attr<bool>("optimize_size"),
          .downsamples_chroma = c.attr<bool>("chroma_downsampling"),
          .density_in_centimeters = c.attr<std::string>("density_unit") == "cm",
          .x_density = density("x_density"),
          .y_density = density("y_density"),
          .xmp_metadata = c.attr<std::string>("xmp_metadata")};
}

void EncodedJpegShape(ShapeContext& c, const std::string& format) {
  Check(format.empty() || format == "grayscale" || format == "rgb",
        "format must be empty, grayscale or rgb, got '{}'", format);
  const int64_t channels = c.WithRank(0, 3)[2];
  Check(DimsAgree(channels, 1) || channels == 3, "a JPEG needs 1 or 3 channels, got {}",
        c.input(0));
  Check(format.empty() || DimsAgree(channels, format == "rgb" ? 3 : 1),
        "format {} does not fit the channels of {}", format, c.input(0));
  c.SetShape(0, Shape());
}

void EncodedPngShape(ShapeContext& c) {
  const auto compression = c.attr<int64_t>("compression");
  Check(compression >= -1 && compression <= 9, "compression must be in [-1, 9], got {}",
        compression);
  const Shape& images = c.WithRankAtLeast(0, 3);
  Check(images[-1] != 0 && images[-1] <= 4, "a PNG needs 1 to 4 channels, got {}", c.input(0));
  Check(images[-3] != 0 && images[-2] != 0, "a PNG cannot be empty, got {}", c.input(0));
  c.SetShape(0, images.Slice(0, -3));
}

void EncodePngs(KernelContext& c) {
  const Tensor& images = c.input(0);
  const Tensor& files = c.Allocate(0);
  const Shape each = images.shape().Slice(-3);
  const int64_t samples = each.NumElements();
  cpu::ParallelFor(files.size(), cpu::kParallelThreshold, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const Tensor image = images.View(images.dtype(), each, i * samples * SizeOf(images.dtype()));
      files.data<TString>()[i] = EncodePng(image, static_cast<int>(c.attr<int64_t>("compression")));
    }
  });
}

}  // namespace

CAPSTAN_OP_FAMILY(ImageDecoders) {
  const std::string jpeg_rest =
      " -> (image: uint8) [channels: int = 0, ratio: int = 1, fancy_upscaling: bool = true,"
      " try_recover_truncated: bool = false, acceptable_fraction: float = 1,"
      " dct_method: string = '']";
  ops.Add("DecodeJpeg(contents: string)" + jpeg_rest)
      .Shape(DecodedJpegShape)
      .Kernel([](KernelContext& c) {
        c.SetOutput(0, DecodeAny(c, JpegDecodingOf(c), Frames::kOnlyOne));
      });
  ops.Add("DecodeAndCropJpeg(contents: string, crop_window: int32)" + jpeg_rest)
      .Shape(CroppedJpegShape)
      .Kernel([](KernelContext& c) {
        JpegDecoding options = JpegDecodingOf(c);
        const Dims window = c.input(1).ToInts();
        options.crop = {window[0], window[1], window[2], window[3]};
        c.SetOutput(0, DecodeJpeg(ContentsAs(c, ImageFormat::kJpeg), options));
      });
  ops.Add(
         "ExtractJpegShape(contents: string) -> (image_shape: output_type)"
         " [output_type: index = int32]")
      .Shape([](ShapeContext& c) {
        c.WithRank(0, 0);
        c.SetShape(0, {3});
      })
      .Kernel([](KernelContext& c) {
        const Dims shape = JpegShape(ContentsAs(c, ImageFormat::kJpeg));
        c.SetOutput(0, Tensor::OfInts(shape, c.output_dtype(0)));
      });
  ops.Add(
         "DecodePng(contents: string) -> (image: dtype)"
         " [channels: int = 0, dtype: uint8|uint16 = uint8]")
      .Shape(DecodedShape)
      .Kernel([](KernelContext& c) {
        c.SetOutput(0, DecodeAny(c, {.channels = WantedChannels(c)}, Frames::kOnlyOne));
      });
  ops.Add("DecodeGif(contents: string) -> (image: uint8)")
      .Shape([](ShapeContext& c) {
        c.WithRank(0, 0);
        c.SetShape(0, {kUnknownDim, kUnknownDim, kUnknownDim, 3});
      })
      .Kernel([](KernelContext& c) {
        const Tensor image = DecodeAny(c, {.channels = 3}, Frames::kAll);
        c.SetOutput(0, image.rank() == 4 ? image : image.Reshaped(Shape{1}.Concat(image.shape())));
      });
  ops.Add("DecodeBmp(contents: string) -> (image: uint8) [channels: int = 0]")
      .Shape(DecodedShape)
      .Kernel([](KernelContext& c) {
        c.SetOutput(0, DecodeBmp(ContentsAs(c, ImageFormat::kBmp), WantedChannels(c)));
      });
  ops.Add(
         "DecodeImage(contents: string) -> (image: dtype) [channels: int = 0,"
         " dtype: uint8|uint16|float32 = uint8, expand_animations: bool = true]")
      .Shape([](ShapeContext& c) {
        DecodedShape(c);
        if (c.attr<bool>("expand_animations")) c.SetShape(0, Shape::Unknown());
      })
      .Kernel([](KernelContext& c) {
        const Frames frames = c.attr<bool>("expand_animations") ? Frames::kAll : Frames::kFirst;
        c.SetOutput(0, DecodeAny(c, {.channels = WantedChannels(c)}, frames));
      })
      .NotDifferentiable();
}

CAPSTAN_OP_FAMILY(ImageEncoders) {
  ops.Add(
         "EncodeJpeg(image: uint8) -> (contents: string) [format: string = '', quality: int = 95,"
         " progressive: bool = false, optimize_size: bool = false,"
         " chroma_downsampling: bool = true, density_unit: in|cm = 'in', x_density: int = 300,"
         " y_density: int = 300, xmp_metadata: string = '']")
      .Shape([](ShapeContext& c) {
        JpegEncodingOf(c);
        EncodedJpegShape(c, c.attr<std::string>("format"));
      })
      .Kernel([](KernelContext& c) {
        c.SetOutput(0, Tensor::OfString(EncodeJpeg(c.input(0), JpegEncodingOf(c))));
      });
  ops.Add("EncodeJpegVariableQuality(images: uint8, quality: int32) -> (contents: string)")
      .Shape([](ShapeContext& c) {
        c.WithRank(1, 0);
        EncodedJpegShape(c, "");
      })
      .Kernel([](KernelContext& c) {
        const JpegEncoding options = {.quality = CheckedQuality(c.input(1).ToInt())};
        c.SetOutput(0, Tensor::OfString(EncodeJpeg(c.input(0), options)));
      });
  ops.Add(
         "EncodePng(image: T) -> (contents: string)"
         " [compression: int = -1, T: uint8|uint16 = uint8]")
      .Shape(EncodedPngShape)
      .Kernel(EncodePngs);
}

}  // namespace capstan
