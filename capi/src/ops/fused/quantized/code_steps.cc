#include "ops/fused/quantized/code_steps.h"

namespace capstan {

Tensor NearestIntegers(const Tensor& steps, const Tensor& zero, int64_t least, int64_t most) {
  // Beyond every code, and yet finite. NaN goes to the lowest code, as in ONNX Runtime.
  constexpr double kFar = 1 << 20;
  const Tensor lowest = ScalarLike(-kFar, steps);
  const Tensor x = Select(Call<"Greater">({steps, lowest}),
                          Call<"Minimum">({steps, ScalarLike(kFar, steps)}), lowest);
  // The difference and the sum are both exact.
  Tensor y = Cast(x + Call<"StopGradient">({Call<"Round">({x}) - x}), DType::kFloat32);
  if (zero) y = y + zero;
  return Call<"ClipByValue">(
      {y, ScalarLike(static_cast<double>(least), y), ScalarLike(static_cast<double>(most), y)});
}

}  // namespace capstan
