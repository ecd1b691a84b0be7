#pragma once

#include "formats/onnx/document.h"
#include "formats/onnx/external_data.h"

namespace capstan::onnx {

// Whether the file starts as an ONNX model does, whatever its name.
bool StartsAsDocument(const File& file);

// Reads all the weights, so the files may go afterwards. A damaged file fails with kDataLoss.
Document ReadDocument(const File& file, const OpenBeside& open_beside);

}  // namespace capstan::onnx
