#pragma once

#include "ops/fused/norm_steps.h"  // IWYU pragma: export

namespace capstan::nn {

// Over the last `num_axes`. NormalizeInSteps gives the statistics too, but is slower.
Tensor Normalize(const Norm& norm, int num_axes = 1);

}  // namespace capstan::nn
