#pragma once

#include "model/onnx/node_call.h"

namespace capstan::onnx {

// AveragePool of a floating tensor in ONNX's shape, by the node's auto_pad, ceil_mode,
// count_include_pad, dilations, kernel_shape, pads and strides. The result is stored channels-last.
Value PoolAverages(const NodeCall& n, const Value& x);
// GlobalAveragePool. The result is stored as `x` is.
Value AverageOverSpace(const Value& x);

}  // namespace capstan::onnx
