// What the conformance cases cannot hold: damaged files, files that TensorFlow refuses, float64
// spectra, long signals and noise.

#include <algorithm>
#include <cmath>
#include <complex>
#include <numbers>
#include <string>

#include "runtime/call.h"
#include "runtime/table/op_context.h"
#include "support/catch.h"
#include "support/targets.h"
#include "support/tensors.h"

namespace capstan::testing {
namespace {

std::string LowFirst(uint64_t value, int bytes) {
  std::string text;
  for (int i = 0; i < bytes; ++i) text += static_cast<char>(value >> (8 * i));
  return text;
}

std::string HighFirst(uint64_t value, int bytes) {
  const std::string text = LowFirst(value, bytes);
  return {text.rbegin(), text.rend()};
}

Tensor Picture() {
  return Converted(Random({24, 16, 3}, 1, DType::kFloat32, 0, 256), DType::kUInt8);
}

std::string JpegFile(bool progressive) {
  return std::string(
      Call<"EncodeJpeg">({Picture()}, {{"progressive", progressive}}).ToStringView());
}

std::string JpegClaiming(uint64_t side, bool progressive) {
  std::string file = JpegFile(progressive);
  const size_t frame = file.find(progressive ? "\xff\xc2" : "\xff\xc0");
  return file.replace(frame + 5, 4, HighFirst(side, 2) + HighFirst(side, 2));
}

std::string PngFile() { return std::string(Call<"EncodePng">({Picture()}).ToStringView()); }

std::string PngClaiming(uint64_t side) {
  std::string file = PngFile().replace(16, 8, HighFirst(side, 4) + HighFirst(side, 4));
  uint32_t checksum = UINT32_MAX;
  for (const char byte : file.substr(12, 17)) {
    checksum ^= static_cast<uint8_t>(byte);
    for (int bit = 0; bit < 8; ++bit) checksum = (checksum >> 1) ^ (checksum % 2 * 0xedb88320);
  }
  return file.replace(29, 4, HighFirst(~checksum, 4));
}

// These two hold 2 by 2 pixels, whatever they claim.
std::string GifClaiming(uint64_t side) {
  const std::string size = LowFirst(side, 2) + LowFirst(side, 2);
  return "GIF89a" + size + LowFirst(0x80, 3) + "abcdef," + LowFirst(0, 4) + size + '\0' +
         "\x07\x06\x80" + LowFirst(0x01000100, 4) + LowFirst(0x81, 2) + ";";
}

std::string BmpClaiming(uint64_t side) {
  return "BM" + LowFirst(70, 8) + LowFirst(54, 4) + LowFirst(40, 4) + LowFirst(side, 4) +
         LowFirst(side, 4) + LowFirst(1, 2) + LowFirst(24, 2) + std::string(24, '\0') +
         std::string(16, 'p');
}

Tensor ImageIn(const std::string& file) { return Call<"DecodeImage">({Tensor::OfString(file)}); }

std::string RiffChunk(const std::string& name, const std::string& body) {
  return name + LowFirst(body.size(), 4) + body + std::string(body.size() % 2, '\0');
}

std::string WavFormat(uint64_t encoding, uint64_t bits) {
  return LowFirst(encoding, 2) + LowFirst(1, 2) + LowFirst(8000, 4) + LowFirst(1000 * bits, 4) +
         LowFirst(bits / 8, 2) + LowFirst(bits, 2);
}

std::string WavFile(const std::string& format, const std::string& data) {
  return RiffChunk("RIFF", "WAVE" + RiffChunk("LIST", "odd") + RiffChunk("fmt ", format) +
                               RiffChunk("data", data));
}

Numbers SoundIn(const std::string& file) {
  return Values(Call<"DecodeWav">({Tensor::OfString(file)}));
}

Tensor NoisySpectrum(const Shape& shape) {
  return Call<"Complex">({Random(shape, 1, DType::kFloat64), Random(shape, 2, DType::kFloat64)},
                         {{"Tout", DType::kComplex128}});
}

// The definition, for one frequency of one row.
std::complex<double> FourierSum(const Tensor& rows, int64_t row, int64_t frequency) {
  const int64_t n = rows.dim(1);
  std::complex<double> sum;
  for (int64_t i = 0; i < n; ++i) {
    const double turns = static_cast<double>(i * frequency % n) / static_cast<double>(n);
    sum += rows.data<std::complex<double>>()[row * n + i] *
           std::polar(1.0, -2 * std::numbers::pi * turns);
  }
  return sum;
}

TEST_CASE("an image file that is cut anywhere is refused") {
  for (const std::string& file :
       {JpegFile(false), JpegFile(true), PngFile(), GifClaiming(2), BmpClaiming(2)}) {
    CHECK(ImageIn(file).dim(-1) == 3);
    // The last two bytes of a JPEG or a GIF only mark its end.
    for (size_t size = 8; size + 2 < file.size(); size += 1 + size / 64) {
      CHECK_THROWS_WITH(ImageIn(file.substr(0, size)), ContainsSubstring("truncated"));
    }
  }
}

TEST_CASE("a header that claims more pixels than the file holds is refused") {
  for (const uint64_t side : {12'000, 60'000}) {
    const auto cause = ContainsSubstring(side == 12'000 ? "cannot hold" : "above the limit");
    CHECK_THROWS_WITH(ImageIn(JpegClaiming(side, false)), cause);
    CHECK_THROWS_WITH(ImageIn(JpegClaiming(side, true)), cause);
    CHECK_THROWS_WITH(ImageIn(PngClaiming(side)), cause);
    CHECK_THROWS_WITH(ImageIn(BmpClaiming(side)), cause);
    CHECK_THROWS_WITH(ImageIn(GifClaiming(side)), ContainsSubstring("GIF"));
    CHECK_THROWS_WITH(Call<"DecodeJpeg">({Tensor::OfString(JpegClaiming(side, true))},
                                         {{"try_recover_truncated", true}}),
                      cause);
  }
  const std::string still = GifClaiming(2);
  const std::string movie = still.substr(0, still.size() - 1) + GifClaiming(12'000).substr(19);
  CHECK_THROWS_WITH(Call<"DecodeImage">({Tensor::OfString(movie)}, {{"expand_animations", false}}),
                    ContainsSubstring("cannot hold"));
  const std::string padded = JpegClaiming(8000, false) + std::string(1 << 18, '\0');
  CHECK_THROWS_WITH(ImageIn(padded), ContainsSubstring("premature end"));
}

TEST_CASE("recovery ends for a JPEG that stops within a marker") {
  const std::string file = JpegFile(false);
  const Tensor cut = Tensor::OfString(file.substr(0, file.size() - 1));
  CHECK(Difference(Call<"DecodeJpeg">({cut}, {{"try_recover_truncated", true}}), ImageIn(file)) ==
        0);
}

TEST_CASE("an image in a format that is not read is refused by name") {
  CHECK_THROWS_WITH(ImageIn(RiffChunk("RIFF", "WEBPVP8 ")), ContainsSubstring("is WebP"));
  CHECK_THROWS_WITH(ImageIn(BmpClaiming(2).replace(30, 1, "\1")), ContainsSubstring("compressed"));
  CHECK_THROWS_WITH(ImageIn(PngFile().replace(20, 1, "\1")), ContainsSubstring("CRC error"));
}

TEST_CASE("a WAV file's samples decode from every common format") {
  const Numbers levels = {-1, 0.5};
  CHECK(SoundIn(WavFile(WavFormat(1, 8), LowFirst(0xc000, 2))) == levels);
  CHECK(SoundIn(WavFile(WavFormat(1, 24), LowFirst(0x400000'800000, 6))) == levels);
  CHECK(SoundIn(WavFile(WavFormat(1, 32), LowFirst(0x40000000'80000000, 8))) == levels);
  CHECK(SoundIn(WavFile(WavFormat(3, 32), LowFirst(0x3f000000'bf800000, 8))) == levels);
  CHECK(SoundIn(WavFile(WavFormat(3, 64), LowFirst(0x3fe00000'00000000, 8))) == Numbers{0.5});
  CHECK(SoundIn(WavFile(WavFormat(6, 8), "\xd5\x2a")) == Numbers{8.0 / 32768, -32256.0 / 32768});
  CHECK(SoundIn(WavFile(WavFormat(7, 8), "\xfe\x80")) == Numbers{8.0 / 32768, 32124.0 / 32768});
  const std::string extension = LowFirst(22, 2) + LowFirst(16, 6) + LowFirst(1, 4) + "the same end";
  CHECK(SoundIn(WavFile(WavFormat(0xfffe, 16) + extension, LowFirst(0x4000'8000, 4))) == levels);
  CHECK_THROWS_WITH(SoundIn(WavFile(WavFormat(0x11, 4), "ab")), ContainsSubstring("IMA ADPCM"));
}

TEST_CASE("a WAV file may lack its sizes or have a tail, but not lack samples") {
  std::string file = WavFile(WavFormat(1, 16), LowFirst(0x4000'8000, 4));
  CHECK(SoundIn(file + "TAG of a song") == Numbers{-1, 0.5});
  for (size_t size = 12; size < file.size(); ++size) {
    CHECK_THROWS_WITH(SoundIn(file.substr(0, size)), ContainsSubstring("truncated"));
  }
  file.replace(file.size() - 8, 4, LowFirst(UINT32_MAX, 4));
  CHECK_THROWS_WITH(SoundIn(file), ContainsSubstring("truncated"));
  CHECK(SoundIn(file.replace(4, 4, LowFirst(UINT32_MAX, 4))) == Numbers{-1, 0.5});
}

TEST_CASE("a flat image stays exactly flat when it is resized bilinearly") {
  const Tensor white = Make({1, 7, 9, 3}, Numbers(189, 255), DType::kUInt8);
  const Tensor resized = Call<"ResizeBilinear">({white, Ints({31, 23})});
  CHECK(Values(resized) == Numbers(resized.size(), 255));
}

TEST_CASE("bytes are resized as their floats are") {
  for (const int64_t channels : {1, 3, 4, 5}) {
    const Tensor bytes =
        Converted(Random({2, 5, 31, channels}, 1, DType::kFloat32, 0, 256), DType::kUInt8);
    for (const int64_t width : {4, 20}) {
      const auto resized = [&](const Tensor& images) {
        return Call<"ResizeBilinear">({images, Ints({3, width})}, {{"align_corners", true}});
      };
      CHECK(Difference(resized(bytes), resized(Converted(bytes, DType::kFloat32))) == 0);
    }
  }
}

TEST_CASE("float64 transforms of any length agree with their definition") {
  const Attrs wide = {{"Treal", DType::kFloat64}, {"Tcomplex", DType::kComplex128}};
  // Rows that fill vectors and rows that do not; a prime that a quadratic method would never
  // finish.
  for (const Shape& shape : {Shape{19, 1}, Shape{19, 6}, Shape{9, 11}, Shape{3, 840},
                             Shape{17, 202}, Shape{2, 1 << 15}, Shape{1, 200'003}}) {
    const int64_t n = shape[1];
    const Tensor signal = NoisySpectrum(shape);
    const Tensor real = Call<"Real">({signal}, {{"Tout", DType::kFloat64}});
    const Tensor spectrum = Call<"FFT">({signal});
    const Tensor half = Call<"RFFT">({real, Ints({n})}, wide);
    const int64_t row = shape[0] - 1;
    for (const int64_t k : {n / 3, n / 2}) {
      const auto at = [&](const Tensor& x) {
        return x.data<std::complex<double>>()[row * x.dim(1) + k];
      };
      CHECK(std::abs(at(spectrum) - FourierSum(signal, row, k)) < 1e-10);
      CHECK(std::abs(at(half) - FourierSum(Converted(real, signal.dtype()), row, k)) < 1e-10);
    }
    CHECK(Difference(Call<"IFFT">({spectrum}), signal) < 1e-13);
    CHECK(Difference(Call<"IRFFT">({half, Ints({n})}, wide), real) < 1e-13);
  }
}

TEST_CASE("transforms agree under every instruction set and in both precisions") {
  for (const Shape& shape : {Shape{1, 1, 420}, Shape{2, 19, 24}, Shape{3, 35, 11}}) {
    const Tensor signal = NoisySpectrum(shape);
    const Tensor spectrum = Call<"FFT2D">({signal});
    ForEachTarget([&] {
      CHECK(Difference(Call<"FFT2D">({signal}), spectrum) < 1e-12);
      CHECK(Difference(Call<"FFT2D">({Converted(signal, DType::kComplex64)}), spectrum) < 1e-4);
    });
  }
}

TEST_CASE("a transform over listed axes pads and cuts them") {
  const Tensor signal = NoisySpectrum({3, 2, 5});
  const Tensor order = Ints({1, 2, 0});
  const Tensor cut = Call<"Slice">({signal, Ints({0, 0, 0}), Ints({3, 2, 4})});
  const Tensor fitted = Call<"Pad">({cut, Reshape(Ints({0, 3, 0, 0, 0, 0}), {3, 2})});
  CHECK(Difference(Call<"Transpose">({Call<"FFTND">({signal, Ints({4, 6}), Ints({-1, 0})}), order}),
                   Call<"FFT2D">({Call<"Transpose">({fitted, order})})) < 1e-13);
  CHECK_THROWS_WITH(Call<"FFTND">({signal, Ints({4, 4}), Ints({-1, 2})}),
                    ContainsSubstring("distinct"));
}

TEST_CASE("mel bands above the spectrogram's last bin are refused") {
  CHECK_THROWS_WITH(Call<"Mfcc">({Random({1, 2, 33}, 1, DType::kFloat32, 0, 1), Int(4000)}),
                    ContainsSubstring("above half of the sample_rate"));
}

TEST_CASE("a glimpse beyond its image is noise within the image's values") {
  for (const std::string noise : {"uniform", "gaussian"}) {
    const Numbers glimpse = Values(Call<"ExtractGlimpseV2">(
        {Make({1, 2, 2, 1}, {3, 4, 4, 5}), Ints({40, 40}), Make({1, 2}, {99, 99})},
        {{"noise", noise}, {"uniform_noise", noise == "uniform"}}));
    const auto [least, most] = std::ranges::minmax(glimpse);
    CHECK((least >= 3 && least < 3.1 && most > 4.9 && most <= 5));
    // The values end 1.41 deviations from their mean.
    CHECK(std::ranges::count(glimpse, 5) / 1600.0 ==
          Approx(noise == "uniform" ? 0 : 0.079).margin(0.03));
  }
}

TEST_CASE("seeded crops continue their stream") {
  const auto sample = [] {
    return Values(Call<"SampleDistortedBoundingBoxV2">(
        {Ints({480, 640, 3}), Make({1, 1, 4}, {0.1, 0.2, 0.6, 0.7}), Make(0.5)},
        {{"seed", 11}, {"seed2", 5}}));
  };
  // TensorFlow's.
  CHECK(sample() == Numbers{56, 206, 0});
  CHECK(sample() == Numbers{1, 25, 0});
}

}  // namespace
}  // namespace capstan::testing
