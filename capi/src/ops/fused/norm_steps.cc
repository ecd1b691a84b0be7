#include "ops/fused/norm_steps.h"

#include "runtime/call.h"

namespace capstan {

NormSteps NormalizeInSteps(const Norm& norm, const Dims& axes, bool keep_dims) {
  const auto average = [&](const Tensor& x) {
    return Call<"Mean">({x, Ints(axes)}, {{"keep_dims", keep_dims}});
  };
  const Tensor mean = norm.centers ? average(norm.x) : Tensor();
  const Tensor centered = mean ? norm.x - mean : norm.x;
  const Tensor deviation =
      mean && norm.fixes_mean ? norm.x - Call<"StopGradient">({mean}) : centered;
  const Tensor variance = average(Call<"Square">({deviation}));
  Tensor y = centered * Call<"Rsqrt">({variance + norm.epsilon});
  if (norm.scale) y = y * norm.scale;
  return {norm.offset ? y + norm.offset : y, mean, variance};
}

}  // namespace capstan
