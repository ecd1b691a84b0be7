#include "model/onnx/translators/math/operands.h"

#include "runtime/frame.h"

namespace capstan::onnx {

std::optional<double> ConstantNumber(const Tensor& x) {
  const Tensor* known = x.Known();
  if (known == nullptr || x.size() != 1 || !kReal.Contains(x.dtype()) || x.watchers() != 0) {
    return std::nullopt;
  }
  const FrameScope eager(EmptyFrame());
  return *Cast(*known, DType::kFloat64).data<double>();
}

Tensor WithoutHalves(const Tensor& x) {
  const bool is_half = x.dtype() == DType::kFloat16 || x.dtype() == DType::kBFloat16;
  return is_half ? Cast(x, DType::kFloat32) : x;
}

Tensor AsWideFloats(const Tensor& x) {
  return kInteger.Contains(x.dtype()) ? Cast(x, DType::kFloat64) : WithoutHalves(x);
}

}  // namespace capstan::onnx
