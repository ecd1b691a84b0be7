#pragma once

#include "formats/onnx/document.h"

// The element types of fewer bits than any dtype of their kind.

namespace capstan::onnx {

// Its dtype if it has one. Otherwise int8, uint8 or float32, which hold each of its values exactly.
DType WideDTypeOf(ElementType type);
// The elements of a tensor of a narrow type, in WideDTypeOf that.
Tensor Widened(const StoredTensor& stored);

}  // namespace capstan::onnx
