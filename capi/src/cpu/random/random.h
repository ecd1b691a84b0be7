#pragma once

#include <array>
#include <cstdint>

#include "core/dtype.h"

// Random numbers that are a function of their position in a stream, so that they do not depend on
// how threads share the work. They are the numbers that TensorFlow gives for the same stream.

namespace capstan::cpu {

// A place in a stream of the Philox 4x32-10 generator: a key, and a 128-bit counter of blocks.
struct Philox {
  uint64_t key = 0;
  uint64_t low = 0;
  uint64_t high = 0;

  Philox Skipped(uint64_t blocks) const {
    return {key, low + blocks, high + (low + blocks < low ? 1 : 0)};
  }
  std::array<uint32_t, 4> Block() const;
};

// The stream for a stateless op's pair of seeds.
Philox ScrambleSeeds(uint64_t first, uint64_t second);

// The four words of each of that many blocks, on this thread.
void FillWords(const Philox& stream, uint32_t* words, uint64_t blocks);

// `dtype` is floating. Uniform numbers are in [0, 1), and truncated ones in (-2, 2).
void FillUniform(const Philox& stream, DType dtype, void* out, int64_t count);
void FillNormal(const Philox& stream, DType dtype, void* out, int64_t count);
void FillTruncatedNormal(const Philox& stream, DType dtype, void* out, int64_t count);

// Integers of 32 or 64 bits in [low, low + range). A range of 0 stands for the whole type.
void FillIntegers(const Philox& stream, DType dtype, int64_t low, uint64_t range, void* out,
                  int64_t count);

}  // namespace capstan::cpu
