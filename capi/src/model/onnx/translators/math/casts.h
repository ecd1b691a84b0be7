#pragma once

#include "model/onnx/value.h"

namespace capstan::onnx {

// As ONNX's Cast. Beyond the range of a float of 8 bits, a number becomes the largest one if
// `saturate`, and otherwise infinity or NaN. An integer of 2 or 4 bits keeps the low bits of the
// nearest integer. The gradient passes through the rounding to any float.
Value CastTo(const Value& x, ElementType type, bool saturate);

}  // namespace capstan::onnx
