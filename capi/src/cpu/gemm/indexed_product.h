#pragma once

#include <cstdint>
#include <span>

#include "cpu/gemm/offsets.h"

namespace capstan::cpu {

// Steps that are evenly spaced.
struct StepRun {
  Offsets first;
  int64_t count;  // At least 1.
};

// A product whose first factor is picked out of an image, which is read in place:
//   c[row.other + j] = the sum over the steps of image[row.image + step.image] * b[step.other + j]
// for each row and each j below `columns`, or += if `accumulate`.
struct IndexedProduct {
  OffsetList rows;
  std::span<const StepRun> steps;
  Offsets step_gap;  // Within a run.
  int64_t columns;
  const float* image;
  // In panels as wide as TileKernels has them. It is readable up to a whole vector.
  const float* b;
  int64_t panel_stride;
  float* c;
  bool accumulate;
};

// On this thread.
void MultiplyIndexed(const IndexedProduct& product);

}  // namespace capstan::cpu
