#pragma once

#include <span>

#include "core/tensor.h"

namespace capstan::nn {

// The values are Capstan_Clipping's.
enum class Clipping : uint8_t { kNone, kValue, kNorm, kGlobalNorm };

// Replaces each gradient by its clipped form.
void Clip(Clipping clipping, double limit, std::span<Tensor> gradients);

}  // namespace capstan::nn
