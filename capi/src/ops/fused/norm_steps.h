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
  // Whether the variance takes the mean for a constant, as TensorFlow's moments do. That changes
  // only derivatives past the first.
  bool fixes_mean = false;
};

struct NormSteps {
  Tensor y;
  Tensor mean;  // Absent unless the norm `centers`.
  Tensor variance;
};

// In stock ops. Without `keep_dims`, the axes must be the leading ones.
NormSteps NormalizeInSteps(const Norm& norm, const Dims& axes, bool keep_dims = true);

}  // namespace capstan
