#include "media.h"

#include <zlib.h>

#include "formats/media/byte_order.h"
#include "formats/media/images.h"
#include "formats/media/wav.h"

namespace capstan::fuzz {
namespace {

// One way's refusal does not keep the others from being tried.
template <typename Decode>
void TryDecoding(const Decode& decode) {
  try {
    decode();
  } catch (const Error& error) {
    ExpectRefusal(static_cast<int>(error.code()), error.what());
  }
}

}  // namespace

void ReadJpeg(std::string_view file) {
  const Dims shape = JpegShape(file);
  Dice dice(file.size());
  TryDecoding([&] { DecodeJpeg(file, {}); });
  for (int way = 0; way < 4; ++way) {
    JpegDecoding options = {.channels = dice.OneIn(2) ? 1 : 3,
                            .ratio = 1 << dice.Below(4),
                            .fancy_upscaling = dice.OneIn(2),
                            .accurate = dice.OneIn(2),
                            .recovers = way % 2 == 1,
                            .acceptable_fraction = 0.25F};
    const int64_t height = CeilDivide(shape[0], options.ratio);
    const int64_t width = CeilDivide(shape[1], options.ratio);
    if (way >= 2) options.crop = {height / 2, width / 2, (height + 2) / 3, (width + 2) / 3};
    TryDecoding([&] { DecodeJpeg(file, options); });
  }
}

void ReadPng(std::string_view file) {
  for (const int channels : {0, 1, 3, 4}) {
    for (const DType dtype : {DType::kUInt8, DType::kUInt16}) {
      TryDecoding([&] { DecodePng(file, channels, dtype); });
    }
  }
}

void ReadGif(std::string_view file) {
  for (const bool only_first : {false, true}) TryDecoding([&] { DecodeGif(file, only_first); });
}

void ReadBmp(std::string_view file) {
  for (const int channels : {0, 3, 4}) DecodeBmp(file, channels);
}

void ReadWav(std::string_view file) {
  DecodeWav(file, 5, 3);
  EncodeWav(DecodeWav(file, -1, -1));
}

std::string MutateFile(std::string_view file, Dice& dice) {
  std::string mutant(file);
  for (size_t edits = 1 + dice.Below(3); edits > 0 && !mutant.empty(); --edits) {
    // Headers come first.
    const size_t at =
        dice.Below(dice.OneIn(2) ? std::min<size_t>(mutant.size(), 48) : mutant.size());
    const size_t length = 1 + dice.Below(16);
    const size_t edit = dice.Below(8);
    if (edit == 0) {
      mutant.resize(at);
    } else if (edit == 1) {
      mutant.erase(at, length);
    } else if (edit == 2) {
      mutant.insert(at, mutant.substr(dice.Below(mutant.size()), length));
    } else {
      mutant[at] = static_cast<char>(edit == 3 ? dice.Below(256) : dice.Integer());
    }
  }
  return mutant;
}

std::string MutatePng(std::string_view file, Dice& dice) {
  std::string mutant = MutateFile(file, dice);
  for (size_t at = 8; at + 12 <= mutant.size();) {
    const size_t checked = 4 + BigEndianAt(mutant, at, 4);
    if (at + checked + 8 > mutant.size()) break;
    const uLong checksum = crc32_z(0, reinterpret_cast<const Bytef*>(&mutant[at + 4]), checked);
    at += checked + 8;
    for (size_t i = 0; i < 4; ++i) mutant[at - 1 - i] = static_cast<char>(checksum >> (8 * i));
  }
  return mutant;
}

}  // namespace capstan::fuzz
