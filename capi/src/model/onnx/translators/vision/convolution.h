#pragma once

#include "model/onnx/node_call.h"
#include "model/onnx/translators/vision/window.h"

namespace capstan::onnx {
namespace vision {

// The node's window of the filter `w` over `x`, once their shapes are checked.
Window ForwardWindow(const NodeCall& n, const Value& x, const Value& w);

}  // namespace vision

// Conv of floating operands in ONNX's shapes, by the node's auto_pad, dilations, group,
// kernel_shape, pads and strides. The bias may be absent. The result is stored channels-last.
Value Convolve(const NodeCall& n, const Value& x, const Value& w, const Tensor& bias_or_absent);

}  // namespace capstan::onnx
