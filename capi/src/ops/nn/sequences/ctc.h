#pragma once

#include <cmath>
#include <limits>
#include <vector>

#include "ops/op_family.h"  // IWYU pragma: export

// What the loss and the decoders of connectionist temporal classification share. Input 0 of each
// holds logits as [time, batch, classes].

namespace capstan {

inline constexpr double kLogOfZero = -std::numeric_limits<double>::infinity();

inline double AddInLogs(double a, double b) {
  if (a < b) std::swap(a, b);
  return b == kLogOfZero ? a : a + std::log1p(std::exp(b - a));
}

// Checks the logits against the sequences' lengths in input `lengths`, and returns their shape.
Shape CtcLogitsShape(const ShapeContext& c, int lengths);

// The logits of one step of one sequence, and their log-softmax.
void ReadCtcStep(const Tensor& logits, int64_t time, int64_t sequence, std::vector<double>& row);
void NormalizeInLogs(std::vector<double>& row);

}  // namespace capstan
