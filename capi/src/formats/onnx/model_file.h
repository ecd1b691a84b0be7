#pragma once

#include "formats/onnx/document.h"

namespace capstan::onnx {

// Whether it ends in .onnx, in any letter case.
bool HasOnnxName(std::string_view path);
// Whether a local path is meant as an ONNX model: it is no directory, and has that name or starts
// as one does.
bool NamesOnnxFile(const std::string& path);

// The model as one save left it. External data comes only from its folder.
Document ReadModelFile(const std::string& path);

}  // namespace capstan::onnx
