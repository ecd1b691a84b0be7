#pragma once

#include "formats/onnx/document.h"

namespace capstan::onnx {

// Protobuf's limit on a message.
inline constexpr int64_t kLargestDocumentBytes = INT32_MAX;

// The file that has the weights of a model too large to hold them, given the model's own name.
inline std::string DataFileOf(const std::string& name) { return name + ".data"; }

// Replaces the file atomically, with each variable's present value. Past `largest_bytes`, the
// weights go to DataFileOf(path), which is replaced in the same step.
void WriteDocument(const Document& document, const std::string& path,
                   int64_t largest_bytes = kLargestDocumentBytes);

// The value of Document::rest for a new model.
std::string ProducerField();

}  // namespace capstan::onnx
