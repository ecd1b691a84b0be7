#pragma once

#include <cstdint>

#include "core/dtype.h"

namespace capstan::cpu {

inline constexpr int kFourierRadices[] = {4, 2, 3, 5, 7};

// One pass of Stockham's transform, from [radix, count, run] to [count, radix, run]. Real and
// imaginary parts lie apart. It reads and writes up to one vector beyond the arrays.
struct FourierPass {
  DType precision;
  int radix;
  int64_t count;
  int64_t run;
  // Pairs of a real and an imaginary part: every root_step-th is a root of order radix * count.
  const void* roots;
  int64_t root_step;
  const void* from[2];
  void* to[2];
};

void RunFourierPass(const FourierPass& pass);

// The size of a vector on this processor.
int64_t FourierVectorBytes();

}  // namespace capstan::cpu
