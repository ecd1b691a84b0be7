#pragma once

#include <span>

#include "formats/onnx/document.h"
#include "graph/function.h"

namespace capstan::onnx::exporter {

// Gives an output's unknown length the name of the input's length that it follows, if there is one.
// `inputs` describe the function's first arguments.
void ShareLengthNames(const Function& function, std::span<const ValueInfo> inputs,
                      std::span<ValueInfo> outputs);

}  // namespace capstan::onnx::exporter
