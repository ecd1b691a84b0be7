#pragma once

#include "model/onnx/export/operand.h"

namespace capstan::onnx::exporter {

// A tensor list that has been computed already.
Operand ConstantList(const Tensor& list);
// The elements of a list or a tensor, as a flat list.
Operand Flattened(const Operand& x);
// The list after each of `items` is set at its index, in turn, or without indices is appended.
Operand WithItems(const Operand& list, const Operand& items, const Operand& indices);

}  // namespace capstan::onnx::exporter
