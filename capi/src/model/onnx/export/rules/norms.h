#pragma once

#include "graph/program.h"

namespace capstan::onnx::exporter {

// Replaces the arithmetic of a batch normalization over the last axis by one op.
// As one ONNX node, its statistics are told from its weights when the file is loaded again.
void FindNorms(Program& program);

}  // namespace capstan::onnx::exporter
