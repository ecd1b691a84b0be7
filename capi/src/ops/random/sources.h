#pragma once

#include "ops/random/streams.h"  // IWYU pragma: export

// Each distribution comes in several forms that differ only in where the stream comes from.

namespace capstan {

// What a stateful op sets aside for each number: enough for any rejection sampling.
inline constexpr uint64_t kBlocksPerNumber = 256;
inline constexpr int32_t kPhiloxAlgorithm = 1;

// `first` is the first input that describes the stream, if any does.
struct Source {
  void (*check)(ShapeContext& c, int first);
  // A source that has state moves on by `blocks`.
  cpu::Philox (*open)(const KernelContext& c, int first, uint64_t blocks);
  int shape_input = 0;
};

extern const Source kSeedAttrs;
// A pair of seeds.
extern const Source kSeedInput;
// A key, a counter and an algorithm.
extern const Source kKeyAndCounter;
// An algorithm. Input 0 is the variable of a tf.random.Generator, which holds a counter and a key.
extern const Source kGenerator;
extern const Source kEntropy;

}  // namespace capstan
