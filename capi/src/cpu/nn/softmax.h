#pragma once

#include <cstdint>

#include "core/dtype.h"

namespace capstan::cpu {

enum class SoftmaxKind : uint8_t {
  kProbabilities,
  kLogarithms,
  kCrossEntropy,        // `labels` is like the logits.
  kSparseCrossEntropy,  // `labels` is an int64 in [0, classes) for each row.
};

// The cross entropies write a loss for each row, and its gradient to `out`.
struct SoftmaxRows {
  SoftmaxKind kind;
  DType dtype;  // float32 or float64.
  int64_t rows;
  int64_t classes;  // At least 1.
  const void* logits;
  void* out;  // May be the logits, unless this is a cross entropy.
  const void* labels = nullptr;
  void* losses = nullptr;
};

void Softmax(const SoftmaxRows& rows);

}  // namespace capstan::cpu
