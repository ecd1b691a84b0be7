// As in TensorFlow, the canvas is as high and as wide as the largest frames, starts black, and is
// never cleared: each frame is painted over the last, whatever that one's disposal method.

#include <gif_lib.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <utility>
#include <vector>

#include "formats/media/images.h"
#include "platform/memory.h"

namespace capstan {
namespace {

struct GifFrame {
  ImageRegion place;
  bool is_interlaced;
  int transparent;
  std::vector<GifColorType> own_colors;
  std::vector<GifPixelType> indices;  // Rows in the file's order.
};

// Where the rows of a frame belong, in the file's order.
std::vector<int64_t> RowOrderOf(const GifFrame& frame) {
  std::vector<int64_t> rows;
  const auto add_pass = [&](int64_t first, int64_t step) {
    for (int64_t row = first; row < frame.place.height; row += step) rows.push_back(row);
  };
  add_pass(0, frame.is_interlaced ? 8 : 1);
  for (int64_t step = 8; frame.is_interlaced && step > 1; step /= 2) add_pass(step / 2, step);
  return rows;
}

class GifReader {
 public:
  explicit GifReader(std::string_view file) : rest_(file) {
    int error = 0;
    gif_.reset(DGifOpen(this, ReadBytes, &error));
    if (!gif_) Refuse(error);
  }

  // Memory is taken only for rows that the file has turned out to hold.
  void ReadFrames(bool only_first) {
    int transparent = NO_TRANSPARENT_COLOR;
    // Some programs leave out the last byte, which only marks the end.
    while (!rest_.empty()) {
      GifRecordType type = UNDEFINED_RECORD_TYPE;
      Expect(DGifGetRecordType(gif_.get(), &type));
      if (type == TERMINATE_RECORD_TYPE) break;
      if (type == EXTENSION_RECORD_TYPE) {
        ReadExtension(transparent);
        continue;
      }
      ReadFrame(std::exchange(transparent, NO_TRANSPARENT_COLOR), only_first && !frames_.empty());
    }
    Check(!frames_.empty(), "cannot decode the GIF: the file is truncated, or has no frames");
  }

  Tensor PaintAll(uint8_t background) const {
    Tensor movie = Tensor::Allocate(DType::kUInt8, {std::ssize(frames_), height_, width_, 3});
    const int64_t bytes = height_ * width_ * 3;
    auto* canvas = movie.data<uint8_t>();
    std::memset(canvas, background, bytes);
    for (const GifFrame& frame : frames_) {
      if (&frame != frames_.data()) std::memcpy(canvas, canvas - bytes, bytes);
      Paint(frame, canvas);
      canvas += bytes;
    }
    return movie;
  }

 private:
  struct Closer {
    void operator()(GifFileType* gif) const { DGifCloseFile(gif, nullptr); }
  };

  static int ReadBytes(GifFileType* gif, GifByteType* out, int wanted) {
    auto& self = *static_cast<GifReader*>(gif->UserData);
    const size_t count = self.rest_.copy(reinterpret_cast<char*>(out), wanted);
    self.rest_.remove_prefix(count);
    self.is_truncated_ |= static_cast<int>(count) < wanted;
    return static_cast<int>(count);
  }

  [[noreturn]] void Refuse(int error) const {
    const char* reason = is_truncated_ ? "the file is truncated" : GifErrorString(error);
    Fail(Code::kInvalidArgument, "cannot decode the GIF: {}", reason ? reason : "it is damaged");
  }

  void Expect(int result) const {
    if (result != GIF_OK) Refuse(gif_->Error);
  }

  void ReadExtension(int& transparent) {
    int code = 0;
    GifByteType* block = nullptr;  // Its length, and then its bytes.
    Expect(DGifGetExtension(gif_.get(), &code, &block));
    GraphicsControlBlock control = {};
    if (code == GRAPHICS_EXT_FUNC_CODE && block != nullptr &&
        DGifExtensionToGCB(block[0], block + 1, &control) == GIF_OK) {
      transparent = control.TransparentColor;
    }
    while (block != nullptr) Expect(DGifGetExtensionNext(gif_.get(), &block));
  }

  // Its size still counts for the canvas.
  void SkipPixels(int64_t height, int64_t width) {
    constexpr int64_t kMostPixelsInByte = 4096;
    const size_t before = rest_.size();
    GifByteType* block = nullptr;
    do {
      Expect(DGifGetCodeNext(gif_.get(), &block));
    } while (block != nullptr);
    const auto bytes = static_cast<int64_t>(before - rest_.size());
    Check(height * width <= bytes * kMostPixelsInByte,
          "cannot decode the GIF: {} bytes cannot hold {} by {} pixels", bytes, height, width);
  }

  void ReadFrame(int transparent, bool skips_pixels) {
    Expect(DGifGetImageHeader(gif_.get()));
    const GifImageDesc& header = gif_->Image;
    CheckImageSize(ImageFormat::kGif, header.Height, header.Width);
    height_ = std::max<int64_t>(height_, header.Height);
    width_ = std::max<int64_t>(width_, header.Width);
    CheckImageSize(ImageFormat::kGif, height_, width_);
    if (skips_pixels) return SkipPixels(header.Height, header.Width);
    if ((frames_.size() + 1) * height_ * width_ > MemoryLimit() / 4) {
      Fail(Code::kResourceExhausted, "cannot allocate {} frames of {} by {} pixels",
           frames_.size() + 1, height_, width_);
    }
    Check(header.ColorMap != nullptr || gif_->SColorMap != nullptr,
          "cannot decode the GIF: frame {} has no palette", frames_.size());
    frames_.push_back(
        {{header.Top, header.Left, header.Height, header.Width}, header.Interlace, transparent});
    GifFrame& frame = frames_.back();
    if (const ColorMapObject* own = header.ColorMap) {
      frame.own_colors.assign(own->Colors, own->Colors + own->ColorCount);
    }
    for (int64_t row = 0; row < header.Height; ++row) {
      frame.indices.resize((row + 1) * header.Width);
      Expect(DGifGetLine(gif_.get(), &frame.indices[row * header.Width], header.Width));
    }
  }

  void Paint(const GifFrame& frame, uint8_t* canvas) const {
    std::span<const GifColorType> colors = frame.own_colors;
    if (colors.empty()) colors = std::span(gif_->SColorMap->Colors, gif_->SColorMap->ColorCount);
    const auto [top, left, height, width] = frame.place;
    const GifPixelType* indices = frame.indices.data();
    for (const int64_t row : RowOrderOf(frame)) {
      const int64_t visible = top + row < height_ ? std::min(width, width_ - left) : 0;
      for (int64_t x = 0; x < visible; ++x) {
        const int index = indices[x];
        if (index == frame.transparent) continue;
        Check(index < std::ssize(colors),
              "cannot decode the GIF: its palette of {} has no color {}", colors.size(), index);
        std::memcpy(canvas + ((top + row) * width_ + left + x) * 3, &colors[index], 3);
      }
      indices += width;
    }
  }

  std::string_view rest_;
  bool is_truncated_ = false;
  std::unique_ptr<GifFileType, Closer> gif_;
  std::vector<GifFrame> frames_;
  int64_t height_ = 0;
  int64_t width_ = 0;
};

}  // namespace

Tensor DecodeGif(std::string_view file, bool only_first_frame, uint8_t background) {
  GifReader reader(file);
  reader.ReadFrames(only_first_frame);
  return reader.PaintAll(background);
}

}  // namespace capstan
