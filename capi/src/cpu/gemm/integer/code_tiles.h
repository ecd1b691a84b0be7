#pragma once

#include "cpu/gemm/integer/code_product.h"
#include "cpu/simd/words.h"

// The vector kernels for words of four bytes. Those of a are unsigned.

namespace capstan::cpu {

inline constexpr int64_t kCodePanelStrips = 4;

// The rows that CodeTiles::stream takes.
inline constexpr int64_t kMostStreamedCodeRows = 4;

// Some of the depth of a product of few rows, whose b is not transposed and has at least a panel's
// columns. Its last panel ends with its last column, and so may overlap the one before.
struct CodeStream {
  const uint32_t* a;  // As in WordFactors.
  int64_t row_stride;
  int64_t plane_stride;
  int64_t rows;
  int64_t first_word;
  int64_t end_word;  // They are all whole.
  // What is added to: for each panel, its sums for each row, and then those of its columns.
  uint32_t* sums;
};

struct CodeTiles {
  int64_t lanes;
  int64_t tiles_across;  // A panel.
  int64_t planes;
  bool has_signed_b;
  // For a row whose bytes are followed by zeros up to a whole vector: splits it into its planes,
  // and returns the sum of the bytes.
  uint32_t (*split_row)(uint32_t* row, int64_t words, int64_t plane_stride);
  // Whole panels from `column` on. After its words, each strip has a vector of its columns' sums.
  void (*pack)(const CodeMatrix& b, int64_t column, int64_t panels, uint32_t* to,
               int64_t strip_stride);
  // Fills sums[rows, a panel's columns].
  void (*multiply)(const WordFactors& factors, int64_t rows, uint32_t* sums);
  // Reads b once, in order and where it lies.
  void (*stream)(const CodeMatrix& b, const CodeStream& stream);
};

// The best that the machine runs.
const CodeTiles& BestCodeTiles();

}  // namespace capstan::cpu
