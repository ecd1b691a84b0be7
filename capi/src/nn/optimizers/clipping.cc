#include "nn/optimizers/clipping.h"

#include "cpu/elementwise/convert.h"
#include "runtime/call.h"

namespace capstan::nn {
namespace {

// Scales the gradients down alike until their joint norm is at most `limit`.
void ClipNorm(double limit, std::span<Tensor> gradients) {
  Tensors halves;
  for (const Tensor& gradient : gradients) {
    const Tensor wide = Cast(gradient, cpu::WideTypeOf(gradient.dtype()));
    halves.push_back(Cast(Call<"L2Loss">({wide}), DType::kFloat64));
  }
  const Tensor norm = Call<"Sqrt">({Call<"AddN">(halves) * 2});
  const Tensor scale = limit / Call<"Maximum">({norm, ScalarLike(limit, norm)});
  for (Tensor& gradient : gradients) {
    // The scale may be too small for a 16-bit float.
    const DType wide = cpu::WideTypeOf(gradient.dtype());
    gradient = Cast(Cast(gradient, wide) * Cast(scale, wide), gradient.dtype());
  }
}

}  // namespace

void Clip(Clipping clipping, double limit, std::span<Tensor> gradients) {
  if (clipping == Clipping::kNone) return;
  if (clipping == Clipping::kGlobalNorm) {
    ClipNorm(limit, gradients);
    return;
  }
  for (Tensor& gradient : gradients) {
    if (clipping == Clipping::kNorm) {
      ClipNorm(limit, {&gradient, 1});
    } else {
      gradient = Call<"ClipByValue">(
          {gradient, ScalarLike(-limit, gradient), ScalarLike(limit, gradient)});
    }
  }
}

}  // namespace capstan::nn
