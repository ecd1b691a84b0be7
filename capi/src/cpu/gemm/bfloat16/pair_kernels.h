#pragma once

#include <cstdint>

#include "cpu/simd/words.h"

// The vector kernels for words that are pairs of bfloat16s.

namespace capstan::cpu {

inline constexpr int64_t kPairLanes = 16;
inline constexpr int64_t kPairPanelStrips = 4;
inline constexpr int64_t kPairPanelColumns = kPairPanelStrips * kPairLanes;

// Rows of a or columns of b. Strides are in elements, and one of them is 1.
struct FactorLines {
  const float* data;  // They are rounded to the nearest, and ties to even.
  int64_t count;
  int64_t depth;
  int64_t line_stride;
  int64_t depth_stride;
};

struct PairResult {
  float* c;
  int64_t stride;
  int64_t rows;
  int64_t columns;
  bool accumulate;
};

struct PairKernels {
  // These two lay lines out as WordFactors has them. They fill each vector that they begin.
  void (*pack_rows)(const FactorLines& rows, uint32_t* to, int64_t row_stride);
  void (*pack_strips)(const FactorLines& columns, uint32_t* to, int64_t strip_stride);
  void (*multiply)(const WordFactors& factors, const PairResult& result);
};

// Null if the machine lacks the instructions.
const PairKernels* FindPairKernels();

}  // namespace capstan::cpu
