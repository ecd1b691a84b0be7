#pragma once

#include <cstdint>

#include "cpu/gemm/lookahead.h"
#include "platform/processor.h"

// Products of narrow numbers work on words: 32 bits that hold neighbours along the depth, which are
// two bfloat16s or four bytes. simd_words.h has their tile.

namespace capstan::cpu {

struct WordFactors {
  const uint32_t* a;  // Row by row.
  int64_t row_stride;
  int64_t plane_stride;  // Within a row, if its words are split into planes.
  // In strips of as many columns as a vector has lanes. A strip has a vector for each word.
  const uint32_t* b;
  int64_t strip_stride;
  int64_t words;         // Of depth. At least 1.
  Lookahead* lookahead;  // A word of a tile is one of its steps.
};

// With an odd number of cache lines, rows and strips do not compete for the same cache sets.
inline int64_t SpacedOut(int64_t words) { return ((words + 15) / 16 | 1) * 16; }

// Those of the machine, unless they are hidden.
DotInstructions UsableDotInstructions();
// Lets a test reach the kernels that other machines get.
void HideDotInstructions(bool hidden);

}  // namespace capstan::cpu
