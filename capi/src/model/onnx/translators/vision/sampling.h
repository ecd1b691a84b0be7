#pragma once

#include "model/onnx/value.h"

namespace capstan::onnx::vision {

// Interpolates channels-last images, which are zero beyond their edges. `positions` has a tensor
// [batch, any...] for each spatial axis, in pixels. The result is [batch, any..., channels].
Tensor SampleLinearly(const Tensor& images, const Tensors& positions);

}  // namespace capstan::onnx::vision
