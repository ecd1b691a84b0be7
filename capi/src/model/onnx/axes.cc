#include "model/onnx/axes.h"

#include <numeric>

#include "runtime/call.h"

namespace capstan::onnx {

Dims AxesUpTo(int rank) {
  Dims axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

Dims InverseOf(const Dims& permutation) {
  Dims inverse(permutation.size());
  for (size_t i = 0; i < permutation.size(); ++i) inverse[permutation[i]] = static_cast<int64_t>(i);
  return inverse;
}

Tensor WithAxis(const Tensor& x, int64_t axis) { return Call<"ExpandDims">({x, Int(axis)}); }

Tensor WithoutAxis(const Tensor& x, int64_t axis) {
  return Call<"Squeeze">({x}, {{"squeeze_dims", Dims{axis}}});
}

}  // namespace capstan::onnx
