#pragma once

#include "core/tensor.h"

namespace capstan {

// A layer norm, or without `centers` an RMS norm. All tensors have one dtype.
struct Norm {
  Tensor x;
  Tensor scale;   // May be absent, if the offset is.
  Tensor offset;  // May be absent.
  Tensor epsilon;
  bool centers = true;
};

struct NormSteps {
  Tensor y;
  Tensor mean;  // Absent unless the norm `centers`.
  Tensor variance;
};

// In stock ops. Without `keep_dims`, the axes must be the leading ones.
NormSteps NormalizeInSteps(const Norm& norm, const Dims& axes, bool keep_dims = true);

}  // namespace capstan
