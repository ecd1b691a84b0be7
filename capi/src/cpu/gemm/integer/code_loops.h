#pragma once

#include "cpu/gemm/integer/code_product.h"

// The loops before and after a product of codes.

namespace capstan::cpu {

// Of the numbers and 0.
struct Extremes {
  float least = 0;
  float most = 0;
};

// These two use several threads if that pays. There are no extremes if a number is not finite.
std::optional<Extremes> FindExtremes(const float* x, int64_t count);
void Quantize(const float* x, int64_t count, const Quantization& quantization, float* codes);

// `count` of them from `first` on. Signed codes are raised by 128.
void NarrowCodes(const HeldCodes& held, int64_t first, int64_t count, uint8_t* bytes);

// The sums of a panel's products of bytes, and what it takes to allow for the zero points.
struct PanelSums {
  uint32_t* sums;  // [rows, a whole panel]. They are overwritten.
  int64_t row;     // The first, in the result.
  int64_t rows;
  int64_t column;
  const uint32_t* row_sums;     // Of the distances from a's zero point.
  const uint32_t* column_sums;  // Of b's bytes: a vector in each strip.
  int64_t strip_stride;
  uint32_t a_zero;  // As a byte.
  int32_t b_shift;  // From b's codes to its bytes.
};

void FinishPanel(const PanelSums& panel, const CodeMatrix& b, const CodeResult& result);

}  // namespace capstan::cpu
