#pragma once

#include <string>
#include <string_view>

#include "core/tensor.h"

// WAV files, to and from float32[samples, channels] between -1 and 1.

namespace capstan {

struct Sound {
  Tensor audio;
  int32_t sample_rate;
};

// Reads integers of 8 to 32 bits, floats, A-law and mu-law. Missing samples are silent and missing
// channels repeat the last. A count of -1 stands for the file's own.
Sound DecodeWav(std::string_view file, int64_t samples, int64_t channels);

// Writes 16-bit integers.
std::string EncodeWav(const Sound& sound);

}  // namespace capstan
