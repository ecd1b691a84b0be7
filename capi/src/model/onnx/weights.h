#pragma once

#include "formats/onnx/document.h"

namespace capstan::onnx {

// Puts a variable in place of each stored tensor that is a weight or a statistic. A file does not
// say which those are, so it goes by how they are used. Each has a name of its own.
void MakeVariables(Document& document);

}  // namespace capstan::onnx
