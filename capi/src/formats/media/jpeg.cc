// libjpeg reports an error by a jump. So it is only ever called within JpegCalls::Run, from code
// that throws nothing and has no local with a destructor.

#include <algorithm>
#include <csetjmp>
#include <cstdio>
#include <cstring>
#include <exception>

// clang-format off: the first needs FILE, and the second needs the first.
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include "core/allocator.h"
#include "formats/media/images.h"
#include "platform/memory.h"

namespace capstan {
namespace {

class JpegCalls : public jpeg_error_mgr {
 public:
  explicit JpegCalls(const char* action) : jpeg_error_mgr(), action_(action) {
    jpeg_std_error(this);
    error_exit = [](j_common_ptr info) { Of(info).Stop(info); };
    emit_message = [](j_common_ptr info, int /*level*/) {
      JpegCalls& self = Of(info);
      if (self.needs_every_block && self.msg_code == JWRN_HIT_MARKER) self.Stop(info);
      if (!self.must_be_sound.empty() && self.WarnsOfDamage(info)) self.Stop(info);
    };
  }

  template <typename Info>
  static JpegCalls& Of(Info info) {
    return *static_cast<JpegCalls*>(info->err);
  }

  template <typename Calls>
  void Run(const Calls& calls) {
    if (setjmp(jump_) != 0) {
      Fail(msg_code == JERR_OUT_OF_MEMORY ? Code::kResourceExhausted : Code::kInvalidArgument,
           "cannot {} the JPEG: {}", action_, reason_);
    }
    calls();
  }

  [[noreturn]] void Stop(const char* reason) {
    reason_ = reason;
    std::longjmp(jump_, 1);
  }

  // Otherwise libjpeg paints grey what a damaged file lacks.
  bool needs_every_block = false;
  // The scans of a file that may have no damage.
  std::string_view must_be_sound;

 private:
  bool WarnsOfDamage(j_common_ptr info) const {
    if (msg_code != JWRN_EXTRANEOUS_DATA) {
      return msg_code == JWRN_HIT_MARKER || msg_code == JWRN_HUFF_BAD_CODE ||
             msg_code == JWRN_MUST_RESYNC || msg_code == JWRN_BOGUS_PROGRESSION;
    }
    // Cameras pad a scan with zeros or a few bytes. More is data that the decoder lost its way in.
    constexpr int kMostPadding = 16;
    const JOCTET* const next = reinterpret_cast<j_decompress_ptr>(info)->src->next_input_byte;
    const std::string_view read =
        must_be_sound.substr(0, reinterpret_cast<const char*>(next) - must_be_sound.data());
    const std::string_view skipped =
        read.substr(read.size() - std::min<size_t>(msg_parm.i[0], read.size()));
    return std::ranges::count_if(skipped, [](char byte) { return byte != 0; }) > kMostPadding;
  }

  [[noreturn]] void Stop(j_common_ptr info) {
    format_message(info, message_);
    Stop(message_);
  }

  const char* action_;
  const char* reason_ = "";
  char message_[JMSG_LENGTH_MAX] = {};
  std::jmp_buf jump_ = {};
};

class JpegSource : public jpeg_source_mgr {
 public:
  JpegSource(std::string_view file, bool recovers) : jpeg_source_mgr(), recovers_(recovers) {
    next_input_byte = reinterpret_cast<const JOCTET*>(file.data());
    // Half a marker is of no use.
    bytes_in_buffer = recovers ? file.find_last_not_of('\xff') + 1 : file.size();
    init_source = term_source = [](j_decompress_ptr /*info*/) {};
    resync_to_restart = jpeg_resync_to_restart;
    fill_input_buffer = [](j_decompress_ptr info) -> boolean {
      return static_cast<JpegSource*>(info->src)->Refill(JpegCalls::Of(info)) ? TRUE : FALSE;
    };
    skip_input_data = [](j_decompress_ptr info, auto count) {
      const size_t skipped = std::min<size_t>(count < 0 ? 0 : count, info->src->bytes_in_buffer);
      info->src->next_input_byte += skipped;
      info->src->bytes_in_buffer -= skipped;
    };
  }

  // Whether the caller copes with libjpeg returning early for want of bytes.
  bool may_suspend = false;

 private:
  // The file has ended too soon. To recover, TensorFlow finishes a block by reading its bytes over
  // again, and then ends the image.
  bool Refill(JpegCalls& calls) {
    static constexpr JOCTET kEndOfImage[] = {0xff, JPEG_EOI};
    constexpr int kMostRereadings = 1000;
    if (!recovers_ && may_suspend && bytes_in_buffer > 0) return false;
    if (!recovers_ || has_ended_) calls.Stop("the file is truncated");
    if (bytes_in_buffer > 0 && ++rereadings_ <= kMostRereadings) return true;
    next_input_byte = kEndOfImage;
    bytes_in_buffer = sizeof(kEndOfImage);
    has_ended_ = true;
    return true;
  }

  bool recovers_;
  bool has_ended_ = false;
  int rereadings_ = 0;
};

// Each scan of a progressive file visits every block, yet may take only a few bytes.
void LimitScans(j_common_ptr info) {
  if (reinterpret_cast<j_decompress_ptr>(info)->input_scan_number > 500) {
    JpegCalls::Of(info).Stop("it has more than 500 scans");
  }
}

// Adobe's programs store how much ink is left out.
void InksToColors(const uint8_t* inks, bool is_inverted, int64_t pixels, uint8_t* colors) {
  const int flip = is_inverted ? 0 : 255;
  for (; pixels > 0; --pixels, inks += 4) {
    for (int i = 0; i < 3; ++i) *colors++ = (inks[i] ^ flip) * (inks[3] ^ flip) / 255;
  }
}

class JpegReader {
 public:
  JpegReader(std::string_view file, const JpegDecoding& options)
      : options_(options), source_(file, options.recovers) {
    info_.err = &calls_;
  }
  JpegReader(const JpegReader&) = delete;
  JpegReader& operator=(const JpegReader&) = delete;
  ~JpegReader() { jpeg_destroy_decompress(&info_); }

  Dims ReadHeader() {
    calls_.Run([&] {
      jpeg_create_decompress(&info_);
      info_.src = &source_;
      info_.progress = &progress_;
      jpeg_read_header(&info_, TRUE);
    });
    return {info_.image_height, info_.image_width, info_.num_components};
  }

  Tensor ReadPixels() {
    const int channels = options_.channels ? options_.channels : std::min(info_.num_components, 3);
    Check(channels == 1 || channels == 3, "a JPEG decodes to 1 or 3 channels, not {}", channels);
    Configure(channels);
    CheckClaims();
    if (options_.strict) {
      calls_.must_be_sound = {reinterpret_cast<const char*>(source_.next_input_byte),
                              source_.bytes_in_buffer};
    }
    const ImageRegion region = Region();
    Tensor image = Tensor::Allocate(DType::kUInt8, {region.height, region.width, channels});
    calls_.Run([&] { Start(region); });

    const Scratch<uint8_t> line(size_t{info_.output_width} * info_.output_components);
    source_.may_suspend = true;
    calls_.Run([&] { ReadRows(region, channels, line.data(), image.data<uint8_t>()); });
    const int64_t rows = info_.output_scanline - region.top;
    const float fraction = static_cast<float>(rows) / static_cast<float>(region.height);
    Check(fraction >= std::min(1.0F, options_.acceptable_fraction),
          "cannot decode the JPEG: the file is truncated after {} of {} rows", rows, region.height);
    std::ranges::fill(image.elements<uint8_t>().subspan(rows * region.width * channels), 0);
    return image;
  }

 private:
  void Configure(int channels) {
    const bool has_inks = info_.jpeg_color_space == JCS_CMYK || info_.jpeg_color_space == JCS_YCCK;
    Check(!has_inks || channels == 3, "a CMYK JPEG decodes to 3 channels, not {}", channels);
    info_.out_color_space = has_inks ? JCS_CMYK : channels == 1 ? JCS_GRAYSCALE : JCS_RGB;
    info_.do_fancy_upsampling = options_.fancy_upscaling ? TRUE : FALSE;
    info_.dct_method = options_.accurate ? JDCT_ISLOW : JDCT_IFAST;
    info_.scale_num = 1;
    info_.scale_denom = options_.ratio;
    calls_.Run([&] { jpeg_calc_output_dimensions(&info_); });
  }

  void CheckClaims() {
    CheckImageSize(ImageFormat::kJpeg, info_.output_height, info_.output_width);
    uint64_t blocks = 0;
    for (const jpeg_component_info& part : std::span(info_.comp_info, info_.num_components)) {
      blocks += uint64_t{part.height_in_blocks} * part.width_in_blocks;
    }
    // A Huffman code spends at least a bit on each block. An arithmetic code need not, and part of
    // a file may be all that was asked for: those are trusted up to the size of a large photograph.
    const bool is_large = blocks > uint64_t{1} << 20;
    const bool may_be_short =
        info_.arith_code || options_.recovers || options_.acceptable_fraction < 1;
    Check(
        blocks / 8 <= source_.bytes_in_buffer || (may_be_short && !is_large),
        "cannot decode the JPEG: the file is truncated, since {} bytes cannot hold {} by {} pixels",
        source_.bytes_in_buffer, info_.image_height, info_.image_width);
    calls_.needs_every_block = is_large && !options_.recovers;
    // libjpeg keeps the coefficients of a file of several scans, outside our pool.
    const bool keeps_blocks = info_.progressive_mode || info_.comps_in_scan < info_.num_components;
    if (keeps_blocks && blocks > MemoryLimit() / sizeof(JBLOCK)) {
      Fail(Code::kResourceExhausted, "cannot allocate {} bytes", blocks * sizeof(JBLOCK));
    }
  }

  ImageRegion Region() const {
    const int64_t height = info_.output_height;
    const int64_t width = info_.output_width;
    const ImageRegion r = options_.crop.value_or(ImageRegion{0, 0, height, width});
    Check(r.top >= 0 && r.left >= 0 && r.height > 0 && r.width > 0 && r.top + r.height <= height &&
              r.left + r.width <= width,
          "crop_window [{},{},{},{}] is not a part of an image of {} by {} pixels", r.top, r.left,
          r.height, r.width, height, width);
    return r;
  }

  void Start(const ImageRegion& region) {
    jpeg_start_decompress(&info_);
    if (!options_.crop) return;
    // This widens the lines on their left, to the edge of a block.
    auto left = static_cast<JDIMENSION>(region.left);
    auto width = static_cast<JDIMENSION>(region.width);
    jpeg_crop_scanline(&info_, &left, &width);
    jpeg_skip_scanlines(&info_, region.top);
    if (info_.output_scanline != region.top) calls_.Stop("cannot skip to the crop window");
  }

  // Returns early if the file does.
  void ReadRows(const ImageRegion& region, int channels, uint8_t* line, uint8_t* image) {
    const int64_t margin = (info_.output_width - region.width) * info_.output_components;
    const bool has_inks = info_.out_color_space == JCS_CMYK;
    const int64_t row_bytes = region.width * channels;
    for (uint8_t* row = image; row < image + region.height * row_bytes; row += row_bytes) {
      JSAMPROW target = has_inks || margin > 0 ? line : row;
      if (jpeg_read_scanlines(&info_, &target, 1) == 0) return;
      if (has_inks) {
        InksToColors(line + margin, info_.saw_Adobe_marker, region.width, row);
      } else if (margin > 0) {
        std::memcpy(row, line + margin, row_bytes);
      }
    }
    if (!options_.crop) jpeg_finish_decompress(&info_);
  }

  const JpegDecoding options_;
  JpegCalls calls_{"decode"};
  JpegSource source_;
  jpeg_progress_mgr progress_ = {LimitScans};
  jpeg_decompress_struct info_ = {};
};

// libjpeg's own destination in memory loses its buffer if there is an error.
class JpegDestination : public jpeg_destination_mgr {
 public:
  JpegDestination() : jpeg_destination_mgr() {
    init_destination = [](j_compress_ptr info) { Grow(info); };
    empty_output_buffer = Grow;
    term_destination = [](j_compress_ptr /*info*/) {};
  }

  std::string Take() {
    file_.resize(file_.size() - free_in_buffer);
    return std::move(file_);
  }

 private:
  static boolean Grow(j_compress_ptr info) {
    if (!static_cast<JpegDestination*>(info->dest)->TryToGrow()) ERREXIT(info, JERR_OUT_OF_MEMORY);
    return TRUE;
  }

  bool TryToGrow() noexcept try {
    const size_t used = file_.size();
    file_.resize(2 * used + 4096);
    next_output_byte = reinterpret_cast<JOCTET*>(&file_[used]);
    free_in_buffer = file_.size() - used;
    return true;
  } catch (const std::exception&) {
    return false;
  }

  std::string file_;
};

class JpegWriter {
 public:
  JpegWriter() { info_.err = &calls_; }
  JpegWriter(const JpegWriter&) = delete;
  JpegWriter& operator=(const JpegWriter&) = delete;
  ~JpegWriter() { jpeg_destroy_compress(&info_); }

  std::string Write(const Tensor& image, const JpegEncoding& options) {
    const std::string xmp =
        std::string("http://ns.adobe.com/xap/1.0/").append(1, '\0').append(options.xmp_metadata);
    constexpr size_t kLongestMarker = 65533;
    Check(xmp.size() <= kLongestMarker, "xmp_metadata of {} bytes does not fit in a JPEG",
          options.xmp_metadata.size());
    calls_.Run([&] {
      jpeg_create_compress(&info_);
      Configure(image, options);
      jpeg_start_compress(&info_, TRUE);
      if (!options.xmp_metadata.empty()) {
        jpeg_write_marker(&info_, JPEG_APP0 + 1, reinterpret_cast<const JOCTET*>(xmp.data()),
                          xmp.size());
      }
      for (int64_t y = 0; y < image.dim(0); ++y) {
        JSAMPROW row = image.data<uint8_t>() + y * image.dim(1) * image.dim(2);
        jpeg_write_scanlines(&info_, &row, 1);
      }
      jpeg_finish_compress(&info_);
    });
    return destination_.Take();
  }

 private:
  void Configure(const Tensor& image, const JpegEncoding& options) {
    info_.dest = &destination_;
    info_.image_height = image.dim(0);
    info_.image_width = image.dim(1);
    info_.input_components = static_cast<int>(image.dim(2));
    info_.in_color_space = image.dim(2) == 1 ? JCS_GRAYSCALE : JCS_RGB;
    jpeg_set_defaults(&info_);
    jpeg_set_quality(&info_, options.quality, TRUE);
    info_.optimize_coding = options.optimizes_size ? TRUE : FALSE;
    info_.density_unit = options.density_in_centimeters ? 2 : 1;
    info_.X_density = options.x_density;
    info_.Y_density = options.y_density;
    if (options.progressive) jpeg_simple_progression(&info_);
    // The colour is downsampled by giving the brightness more samples.
    jpeg_component_info& brightness = info_.comp_info[0];
    if (!options.downsamples_chroma) brightness.h_samp_factor = brightness.v_samp_factor = 1;
  }

  JpegCalls calls_{"encode"};
  JpegDestination destination_;
  jpeg_compress_struct info_ = {};
};

}  // namespace

Tensor DecodeJpeg(std::string_view file, const JpegDecoding& options) {
  JpegReader reader(file, options);
  reader.ReadHeader();
  return reader.ReadPixels();
}

Dims JpegShape(std::string_view file) { return JpegReader(file, {}).ReadHeader(); }

std::string EncodeJpeg(const Tensor& image, const JpegEncoding& options) {
  CheckImageSize(ImageFormat::kJpeg, image.dim(0), image.dim(1));
  return JpegWriter().Write(image, options);
}

}  // namespace capstan
