#pragma once

#include <string_view>

#include "core/tensor.h"

namespace capstan::nn {

enum class Clipping : uint8_t { kNone, kValue, kNorm, kGlobalNorm };

// From none, value, norm or global_norm, in any language's spelling.
Clipping ClippingNamed(std::string_view name);

std::string_view NameOf(Clipping clipping);

// `gradients` are finite, and `limit` is a float64 scalar.
Tensors Clipped(Clipping clipping, const Tensor& limit, Tensors gradients);

}  // namespace capstan::nn
