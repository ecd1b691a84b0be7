#pragma once

#include "model/onnx/translator.h"

// The translators of joined nodes (model/onnx/joined_nodes.h). No file can name them.

namespace capstan::onnx::quantized {

// It has the inputs of the MatMulInteger.
const Translator& CastOfMatMulInteger();
// These have three inputs of each DequantizeLinear, and then the rest of their own.
const Translator& MatMulOfDequantized();
const Translator& ConvOfDequantized();

}  // namespace capstan::onnx::quantized
