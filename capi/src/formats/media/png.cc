// libpng reports an error by a jump. So it is only ever called within PngCalls::Run, from code that
// throws nothing and has no local with a destructor.

#include <png.h>

#include <bit>
#include <csetjmp>
#include <cstring>
#include <exception>

#include "formats/media/byte_order.h"
#include "formats/media/images.h"

namespace capstan {
namespace {

constexpr bool kSwapsSamples = std::endian::native == std::endian::little;

class PngCalls {
 public:
  explicit PngCalls(bool writes) : writes_(writes) {}
  PngCalls(const PngCalls&) = delete;
  PngCalls& operator=(const PngCalls&) = delete;
  ~PngCalls() {
    if (writes_) {
      png_destroy_write_struct(&png, &info);
    } else {
      png_destroy_read_struct(&png, &info, nullptr);
    }
  }

  void Create() {
    Run([&] {
      const auto create = writes_ ? png_create_write_struct : png_create_read_struct;
      png = create(PNG_LIBPNG_VER_STRING, this, Stop, [](png_structp, png_const_charp) {});
      info = png_create_info_struct(png);
    });
    if (info == nullptr) Fail(Code::kResourceExhausted, "cannot start libpng");
  }

  template <typename Calls>
  void Run(const Calls& calls) {
    if (setjmp(jump_) != 0) {
      Fail(Code::kInvalidArgument, "cannot {} the PNG: {}", writes_ ? "encode" : "decode",
           static_cast<const char*>(reason_));
    }
    calls();
  }

  png_structp png = nullptr;
  png_infop info = nullptr;

 private:
  [[noreturn]] static void Stop(png_structp failed, png_const_charp reason) {
    auto& self = *static_cast<PngCalls*>(png_get_error_ptr(failed));
    std::string_view(reason).copy(self.reason_, sizeof(self.reason_) - 1);
    std::longjmp(self.jump_, 1);
  }

  bool writes_;
  char reason_[200] = {};
  std::jmp_buf jump_ = {};
};

void ReadPngBytes(png_structp png, png_bytep out, size_t count) {
  auto& rest = *static_cast<std::string_view*>(png_get_io_ptr(png));
  if (count > rest.size()) png_error(png, "the file is truncated");
  std::memcpy(out, rest.data(), count);
  rest.remove_prefix(count);
}

bool TryToAppend(std::string& file, png_const_bytep bytes, size_t count) noexcept try {
  file.append(reinterpret_cast<const char*>(bytes), count);
  return true;
} catch (const std::exception&) {
  return false;
}

void WritePngBytes(png_structp png, png_bytep bytes, size_t count) {
  auto& file = *static_cast<std::string*>(png_get_io_ptr(png));
  if (!TryToAppend(file, bytes, count)) png_error(png, "out of memory");
}

// Calls visit(name, contents) for each chunk. Fails unless every one is whole, up to the last.
template <typename Visit>
void ForEachChunk(std::string_view file, const Visit& visit) {
  constexpr uint64_t kFraming = 12;  // A length, a name and a checksum.
  for (uint64_t at = 8; at + kFraming <= file.size();) {
    const uint64_t length = BigEndianAt(file, at, 4);
    const std::string_view name = file.substr(at + 4, 4);
    if (name == "IEND") return;
    visit(name, file.substr(at + 8, length));
    at += kFraming + length;
  }
  Fail(Code::kInvalidArgument, "cannot decode the PNG: the file is truncated");
}

// The size of the compressed pixels.
uint64_t CompressedBytesOf(std::string_view file) {
  uint64_t total = 0;
  ForEachChunk(file, [&](std::string_view name, std::string_view contents) {
    if (name == "IDAT") total += contents.size();
  });
  return total;
}

int StoredChannelsOf(const PngCalls& p) {
  if (png_get_color_type(p.png, p.info) != PNG_COLOR_TYPE_PALETTE) {
    return png_get_channels(p.png, p.info);
  }
  return png_get_valid(p.png, p.info, PNG_INFO_tRNS) != 0 ? 4 : 3;
}

// Has libpng give samples of 8 bits, or of 16 if the file has those and they are wanted.
void ChooseConversions(const PngCalls& p, int channels, bool wants_16_bits) {
  const int type = png_get_color_type(p.png, p.info);
  const int bits = png_get_bit_depth(p.png, p.info);
  const bool has_color = (type & PNG_COLOR_MASK_COLOR) != 0;
  const bool has_alpha = (type & PNG_COLOR_MASK_ALPHA) != 0;
  const bool has_clear_colors = png_get_valid(p.png, p.info, PNG_INFO_tRNS) != 0;

  png_set_packing(p.png);
  if (bits == 16 && !wants_16_bits) png_set_strip_16(p.png);
  if (kSwapsSamples && wants_16_bits) png_set_swap(p.png);

  if (channels % 2 == 1) {
    if (has_alpha || has_clear_colors) png_set_strip_alpha(p.png);
  } else if (has_clear_colors && !has_alpha) {
    png_set_tRNS_to_alpha(p.png);
  } else if (!has_alpha) {
    // As in TensorFlow, this is not scaled up with the samples of a file of under 8 bits.
    png_set_add_alpha(p.png, (1U << bits) - 1, PNG_FILLER_AFTER);
  }

  if (type == PNG_COLOR_TYPE_PALETTE) png_set_palette_to_rgb(p.png);
  if (!has_color && bits < 8) png_set_expand_gray_1_2_4_to_8(p.png);
  if (!has_color && channels >= 3) png_set_gray_to_rgb(p.png);
  if (has_color && channels < 3) png_set_rgb_to_gray(p.png, PNG_ERROR_ACTION_NONE, 0.299, 0.587);
}

Tensor WidenedTo16Bits(const Tensor& image) {
  Tensor wide = Tensor::Allocate(DType::kUInt16, image.shape());
  auto* out = wide.data<uint16_t>();
  for (const uint8_t sample : image.elements<uint8_t>()) *out++ = sample * 257;
  return wide;
}

}  // namespace

Tensor DecodePng(std::string_view file, int channels, DType dtype) {
  const uint64_t compressed = CompressedBytesOf(file);
  PngCalls p(/*writes=*/false);
  p.Create();
  p.Run([&] {
    png_set_read_fn(p.png, &file, ReadPngBytes);
    // Text may be compressed too, and is of no use here.
    static constexpr png_byte kTextChunks[] = "iTXt\0tEXt\0zTXt";
    png_set_keep_unknown_chunks(p.png, PNG_HANDLE_CHUNK_NEVER, kTextChunks, 3);
    png_read_info(p.png, p.info);
  });
  const int64_t height = png_get_image_height(p.png, p.info);
  const int64_t width = png_get_image_width(p.png, p.info);
  CheckImageSize(ImageFormat::kPng, height, width);
  constexpr uint64_t kBestRatioOfDeflate = 1032;
  Check(height * png_get_rowbytes(p.png, p.info) / kBestRatioOfDeflate <= compressed,
        "cannot decode the PNG: the file is truncated, since {} bytes cannot hold {} by {} pixels",
        compressed, height, width);

  if (channels == 0) channels = StoredChannelsOf(p);
  int passes = 0;
  p.Run([&] {
    ChooseConversions(p, channels, dtype == DType::kUInt16);
    passes = png_set_interlace_handling(p.png);
    png_read_update_info(p.png, p.info);
  });
  const DType decoded = png_get_bit_depth(p.png, p.info) == 16 ? DType::kUInt16 : DType::kUInt8;
  const size_t row_bytes = width * channels * SizeOf(decoded);
  Check(png_get_rowbytes(p.png, p.info) == row_bytes, "cannot decode the PNG to {} channels",
        channels);
  const Tensor image = Tensor::Allocate(decoded, {height, width, channels});
  p.Run([&] {
    for (int64_t row = 0; row < passes * height; ++row) {
      png_read_row(p.png, image.data<png_byte>() + row % height * row_bytes, nullptr);
    }
    png_read_end(p.png, p.info);
  });
  return decoded == dtype ? image : WidenedTo16Bits(image);
}

std::optional<std::string_view> PngChunk(std::string_view file, std::string_view name) {
  std::optional<std::string_view> found;
  ForEachChunk(file, [&](std::string_view other, std::string_view contents) {
    if (!found && other == name) found = contents;
  });
  return found;
}

std::string EncodePng(const Tensor& image, int compression) {
  const int64_t height = image.dim(0);
  CheckImageSize(ImageFormat::kPng, height, image.dim(1));
  static constexpr int kTypes[] = {PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GRAY_ALPHA,
                                   PNG_COLOR_TYPE_RGB, PNG_COLOR_TYPE_RGB_ALPHA};
  std::string file;
  PngCalls p(/*writes=*/true);
  p.Create();
  p.Run([&] {
    png_set_write_fn(p.png, &file, WritePngBytes, [](png_structp) {});
    png_set_compression_level(p.png, compression);
    png_set_compression_mem_level(p.png, 9);  // TensorFlow's, so that the bytes are the same.
    png_set_IHDR(p.png, p.info, image.dim(1), height, 8 * static_cast<int>(SizeOf(image.dtype())),
                 kTypes[image.dim(2) - 1], PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT,
                 PNG_FILTER_TYPE_DEFAULT);
    png_write_info(p.png, p.info);
    if (kSwapsSamples) png_set_swap(p.png);
    for (int64_t row = 0; row < height; ++row) {
      png_write_row(p.png, image.data<png_byte>() + row * (image.bytes() / height));
    }
    png_write_end(p.png, nullptr);
  });
  return file;
}

}  // namespace capstan
