#include "nn/composites/gelu.h"

#include <numbers>

#include "runtime/call.h"

namespace capstan::nn {

Tensor Gelu(const Tensor& x) {
  return x * 0.5 * (Call<"Erf">({x * (1 / std::numbers::sqrt2)}) + 1);
}

Tensor TanhGelu(const Tensor& x) {
  constexpr double kSlope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  constexpr double kCubic = 0.044715;
  return x * 0.5 * (Call<"Tanh">({x * (Call<"Square">({x}) * (kSlope * kCubic) + kSlope)}) + 1);
}

}  // namespace capstan::nn
