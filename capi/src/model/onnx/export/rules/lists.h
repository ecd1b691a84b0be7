#pragma once

#include "model/onnx/export/operand.h"

namespace capstan::onnx::exporter {

// A tensor list that has been computed already.
Operand ConstantList(const Tensor& list);

}  // namespace capstan::onnx::exporter
