#pragma once

#include "model/onnx/translator.h"

// The integers that a quantizing op makes are held in floats, which hold them exactly. So gradients
// pass straight through a quantized model, and its elementwise ops fuse.

namespace capstan::onnx {

// Whether it is a tensor of an integer element_type() and a floating dtype().
bool IsHeld(const Value& value);
// In the dtype of its element type. Any value that is not held is returned as it is.
Value Released(const Value& value);

// For integers that `op` made from `sources` in a way that no gradient can follow. They are held,
// so that a gradient which reaches them is an error and is not lost.
Value RefusingGradient(const Value& result, const std::string& op, const Values& sources);

// Runs a translator that does not know of held integers on a node that has some. An op that only
// picks elements gets the floats. Any other gets integers, and a gradient through it is an error.
Values TranslateAroundHeld(const Translator& translator, const NodeCall& call);

}  // namespace capstan::onnx
