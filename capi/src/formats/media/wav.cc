#include "formats/media/wav.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "formats/media/byte_order.h"

namespace capstan {
namespace {

enum WavEncoding : uint16_t { kPcm = 1, kIeeeFloat = 3, kALaw = 6, kMuLaw = 7, kExtended = 0xfffe };

constexpr float kFullScale = 1 << 15;

struct WavChunks {
  std::optional<std::string_view> format;
  std::optional<std::string_view> data;
};

// The size of the data chunk. RF64 keeps it in its first chunk, and a program that writes to a pipe
// marks it as unknown along with the size of the file.
uint64_t DataSizeOf(std::string_view file, uint64_t stated, uint64_t bytes_left) {
  if (stated != UINT32_MAX || LittleEndianAt(file, 4, 4) != UINT32_MAX) return stated;
  const bool is_rf64 = file.size() >= 36 && file.substr(12, 4) == "ds64";
  return is_rf64 ? LittleEndianAt(file, 28, 8) : bytes_left;
}

WavChunks ChunksOf(std::string_view file) {
  Check(!file.starts_with("RIFX"), "cannot decode a big-endian WAV file");
  Check((file.starts_with("RIFF") || file.starts_with("RF64")) && file.size() >= 12 &&
            file.substr(8, 4) == "WAVE",
        "contents is not a WAV file: it does not start with RIFF and WAVE");
  WavChunks chunks;
  for (std::string_view rest = file.substr(12); rest.size() >= 8;) {
    const std::string_view name = rest.substr(0, 4);
    uint64_t size = LittleEndianAt(rest, 4, 4);
    rest.remove_prefix(8);
    if (name == "data") size = DataSizeOf(file, size, rest.size());
    // Programs append tags of their own, which need not be chunks.
    if (size > rest.size() && chunks.format && chunks.data) break;
    Check(size <= rest.size(), "the WAV file is truncated: a chunk of {} bytes has only {}", size,
          rest.size());
    if (name == "fmt " || name == "data") {
      std::optional<std::string_view>& chunk = name == "data" ? chunks.data : chunks.format;
      Check(!chunk, "the WAV file has two '{}' chunks", name);
      chunk = rest.substr(0, size);
    }
    // Not every program pads a chunk to an even size, as it should.
    const bool is_padded = size % 2 == 1 && size < rest.size() && rest[size] == '\0';
    rest.remove_prefix(size + (is_padded ? 1 : 0));
  }
  Check(chunks.format && chunks.data, "the WAV file is truncated, or has no '{}' chunk",
        chunks.format ? "data" : "fmt ");
  return chunks;
}

// A sample of fewer bits than its bytes hold lies in their highest.
template <size_t kBytes>
float IntegerSample(std::string_view data, size_t index) {
  auto bits = static_cast<uint32_t>(LittleEndianAt(data, index * kBytes, kBytes));
  if (kBytes == 1) bits ^= 0x80;  // Only those are unsigned.
  return static_cast<float>(static_cast<int32_t>(bits << (32 - 8 * kBytes))) * 0x1p-31F;
}

template <typename Float, typename Bits>
float FloatSample(std::string_view data, size_t index) {
  const auto bits = static_cast<Bits>(LittleEndianAt(data, index * sizeof(Bits), sizeof(Bits)));
  return static_cast<float>(std::bit_cast<Float>(bits));
}

// The two codes of G.711 have a sign, 3 bits of exponent and 4 of fraction.
float ALawSample(std::string_view data, size_t index) {
  const int code = static_cast<uint8_t>(data[index]) ^ 0x55;
  const int exponent = code >> 4 & 7;
  const int fraction = (code & 15) * 16 + 8;
  const int size = exponent == 0 ? fraction : (fraction + 256) << (exponent - 1);
  return static_cast<float>(code >= 128 ? size : -size) / kFullScale;
}

float MuLawSample(std::string_view data, size_t index) {
  const int code = static_cast<uint8_t>(data[index]) ^ 0xff;
  const int size = (((code & 15) * 8 + 132) << (code >> 4 & 7)) - 132;
  return static_cast<float>(code >= 128 ? -size : size) / kFullScale;
}

// Fills the first `samples` rows of `audio`.
using SampleReader = void (*)(std::string_view data, int64_t stored_channels, int64_t samples,
                              const Tensor& audio);

template <float (*kSample)(std::string_view, size_t)>
void ReadSamples(std::string_view data, int64_t stored_channels, int64_t samples,
                 const Tensor& audio) {
  const int64_t channels = audio.dim(1);
  auto* out = audio.data<float>();
  for (int64_t i = 0; i < samples; ++i) {
    for (int64_t j = 0; j < channels; ++j) {
      *out++ = kSample(data, i * stored_channels + std::min(j, stored_channels - 1));
    }
  }
}

const char* NameOfEncoding(uint64_t encoding) {
  constexpr std::pair<uint64_t, const char*> kNames[] = {
      {kPcm, "integer"}, {2, "ADPCM"},       {kIeeeFloat, "floating-point"},
      {kALaw, "A-law"},  {kMuLaw, "mu-law"}, {0x11, "IMA ADPCM"},
      {0x31, "GSM"},     {0x50, "MPEG"},     {0x55, "MP3"}};
  for (const auto& [number, name] : kNames) {
    if (number == encoding) return name;
  }
  return "unknown";
}

SampleReader SampleReaderFor(uint64_t encoding, int64_t bits) {
  constexpr SampleReader kIntegers[] = {
      ReadSamples<IntegerSample<1>>, ReadSamples<IntegerSample<2>>, ReadSamples<IntegerSample<3>>,
      ReadSamples<IntegerSample<4>>};
  if (encoding == kPcm && bits >= 1 && bits <= 32) return kIntegers[(bits - 1) / 8];
  if (encoding == kIeeeFloat && bits == 32) return ReadSamples<FloatSample<float, uint32_t>>;
  if (encoding == kIeeeFloat && bits == 64) return ReadSamples<FloatSample<double, uint64_t>>;
  if (encoding == kALaw && bits == 8) return ReadSamples<ALawSample>;
  if (encoding == kMuLaw && bits == 8) return ReadSamples<MuLawSample>;
  Fail(Code::kInvalidArgument, "cannot decode a WAV file of {}-bit {} samples (format {})", bits,
       NameOfEncoding(encoding), encoding);
}

}  // namespace

Sound DecodeWav(std::string_view file, int64_t samples, int64_t channels) {
  const WavChunks chunks = ChunksOf(file);
  const auto field = [&](size_t at, size_t bytes) {
    Check(at + bytes <= chunks.format->size(), "the WAV file's format chunk has only {} bytes",
          chunks.format->size());
    return static_cast<int64_t>(LittleEndianAt(*chunks.format, at, bytes));
  };
  const int64_t encoding = field(0, 2) == kExtended ? field(24, 4) : field(0, 2);
  const int64_t stored_channels = field(2, 2);
  const int64_t rate = field(4, 4);
  const int64_t stride = field(12, 2);
  const int64_t bits = field(14, 2);
  const SampleReader read = SampleReaderFor(encoding, bits);
  Check(stored_channels > 0 && stride == stored_channels * CeilDivide(bits, 8),
        "the WAV file gives {} bytes to {} channels of {} bits", stride, stored_channels, bits);
  Check(rate <= INT32_MAX, "the WAV file's sample rate of {} does not fit int32", rate);

  const int64_t stored_samples = std::ssize(*chunks.data) / stride;
  if (samples < 0) samples = stored_samples;
  if (channels < 0) channels = stored_channels;
  const Tensor audio = Tensor::Allocate(DType::kFloat32, {samples, channels});
  const int64_t present = std::min(samples, stored_samples);
  read(*chunks.data, stored_channels, present, audio);
  std::ranges::fill(audio.elements<float>().subspan(present * channels), 0.0F);
  return {audio, static_cast<int32_t>(rate)};
}

std::string EncodeWav(const Sound& sound) {
  constexpr uint64_t kHeaderBytes = 44;
  const int64_t channels = sound.audio.dim(1);
  const uint64_t data_bytes = 2 * sound.audio.size();
  Check(sound.sample_rate > 0, "sample_rate must be positive, got {}", sound.sample_rate);
  Check(channels > 0 && channels <= INT16_MAX, "audio must have 1 to {} channels, got {}",
        INT16_MAX, sound.audio);
  Check(kHeaderBytes + data_bytes <= UINT32_MAX, "{} is too long for a WAV file", sound.audio);

  std::string file(kHeaderBytes + data_bytes, '\0');
  char* out = file.data();
  const auto text = [&](std::string_view letters) { out += letters.copy(out, letters.size()); };
  const auto number = [&](uint64_t value, int bytes) {
    for (int i = 0; i < bytes; ++i) *out++ = static_cast<char>(value >> (8 * i));
  };
  text("RIFF");
  number(file.size() - 8, 4);
  text("WAVEfmt ");
  number(16, 4);
  number(kPcm, 2);
  number(channels, 2);
  number(sound.sample_rate, 4);
  number(2 * channels * sound.sample_rate, 4);
  number(2 * channels, 2);
  number(16, 2);
  text("data");
  number(data_bytes, 4);
  for (const float sample : sound.audio.elements<float>()) {
    const float level = std::clamp(std::round(sample * kFullScale), -kFullScale, kFullScale - 1);
    number(std::isnan(level) ? 0 : static_cast<int>(level), 2);
  }
  return file;
}

}  // namespace capstan
