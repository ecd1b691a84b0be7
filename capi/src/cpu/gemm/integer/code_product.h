#pragma once

#include <cstdint>
#include <optional>

#include "cpu/conv/window.h"
#include "cpu/gemm/epilogue.h"

namespace capstan {
class Derived;
}  // namespace capstan

// Exact products of codes: 8-bit integers that each stand for their distance from a zero point.

namespace capstan::cpu {

// Up to this depth, no sum of such products overflows 32 bits.
inline constexpr int64_t kLargestCodeProduct = int64_t{255} * 255;
inline constexpr int64_t kDeepestCodeProduct = INT32_MAX / kLargestCodeProduct;

// One value for all columns, or one for each.
template <typename T>
struct PerColumn {
  const T* values;
  bool is_shared;
};

// A number's code is the nearest integer, with ties to even, plus `zero`, kept within the bounds.
// NaN has the least.
struct Coding {
  float zero;
  float least;
  float most;
};

// From a number to the code of its quotient by the scale.
struct Quantization {
  float scale;
  Coding coding;
};

// The first factor, whose codes are held in floats.
struct HeldCodes {
  const float* codes;
  bool is_signed;
  float zero;
  std::optional<Quantization> quantization = {};  // If they are numbers that have yet to be coded.
};

// The second factor.
struct CodeMatrix {
  const void* codes;  // [depth, columns], or if transposed [columns, depth / places, places].
  int64_t depth;      // From 1 to kDeepestCodeProduct. The places vary slowest along it.
  int64_t columns;
  bool is_signed;
  PerColumn<float> zeros;
  bool is_transposed = false;
  int64_t places = 1;
  Derived* derived = nullptr;  // If it is a weight.
};

// A row-major result: sums + offsets, which must fit 32 bits. Unless it is of doubles, that is
// converted to float and multiplied by the units, and then perhaps coded or given an epilogue.
struct CodeResult {
  void* data;
  bool is_double;
  PerColumn<int32_t> offsets;
  PerColumn<float> units;
  std::optional<Coding> coding;
  Epilogue epilogue = {};
};

struct CodeProduct {
  HeldCodes a;  // [rows, b.depth].
  int64_t rows;
  CodeMatrix b;
  CodeResult result;
};

void MultiplyCodes(const CodeProduct& product);
// The image is channels-last, and its padding is the zero point.
void ConvolveCodes(const HeldCodes& image, const Window& window, const CodeMatrix& filter,
                   const CodeResult& result);

}  // namespace capstan::cpu
