#include "nn/composites/norms.h"

#include "runtime/call.h"

namespace capstan::nn {
namespace {

Tensor MeanOver(const Tensor& x, const Dims& axes, bool keep_dims) {
  return Call<"Mean">({x, Ints(axes)}, {{"keep_dims", keep_dims}});
}

Normalized ByMeanSquare(const Tensor& x, const Dims& axes, const Tensor& scale, double epsilon,
                        bool keep_dims) {
  const Tensor variance = MeanOver(Call<"Square">({x}), axes, keep_dims);
  return {x * Call<"Rsqrt">({variance + epsilon}) * scale, {}, variance};
}

}  // namespace

Normalized LayerNorm(const Tensor& x, const Dims& axes, const Tensor& scale, const Tensor& bias,
                     double epsilon, bool keep_dims) {
  const Tensor mean = MeanOver(x, axes, keep_dims);
  const Normalized scaled = ByMeanSquare(x - mean, axes, scale, epsilon, keep_dims);
  return {bias ? scaled.y + bias : scaled.y, mean, scaled.variance};
}

Normalized RmsNorm(const Tensor& x, const Dims& axes, const Tensor& scale, double epsilon) {
  return ByMeanSquare(x, axes, scale, epsilon, true);
}

}  // namespace capstan::nn
