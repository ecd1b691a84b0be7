#pragma once

#include "model/onnx/value.h"

namespace capstan::onnx {

// NumPy's matmul, for any numeric dtype.
Tensor MatrixProduct(const Value& a, const Value& b);

}  // namespace capstan::onnx
