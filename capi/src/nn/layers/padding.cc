#include "nn/layers/padding.h"

#include "runtime/call.h"
#include "runtime/masks.h"

namespace capstan::nn {

Tensor TimeMaskOf(const Tensor& x) {
  Tensor mask = MaskOf(x);
  if (mask) Check(mask.rank() == 2, "the mask of {} must be [batch, time], got {}", x, mask);
  return mask;
}

Tensor MaskOfRank(const Tensor& mask, int rank) {
  Tensor expanded = mask;
  while (expanded.rank() < rank) expanded = Call<"ExpandDims">({expanded, Int(expanded.rank())});
  return expanded;
}

Tensor WithPaddingAt(const Tensor& x, const Tensor& mask, double value) {
  return mask ? Select(MaskOfRank(mask, x.rank()), x, ScalarLike(value, x)) : x;
}

Tensor MeanOfRealSteps(const Tensor& x, const Tensor& mask, const Dims& axes, bool keep_dims) {
  if (axes.empty()) return x;
  const auto mean = [&](const Tensor& values) {
    return Call<"Mean">({values, Ints(axes)}, {{"keep_dims", keep_dims}});
  };
  if (!mask) return mean(x);
  const Tensor real_share = mean(Cast(MaskOfRank(mask, x.rank()), x.dtype()));
  return Call<"DivNoNan">({mean(WithPaddingAt(x, mask, 0)), real_share});
}

}  // namespace capstan::nn
