#pragma once

#include "graph/program.h"

namespace capstan::onnx::exporter {

// Replaces the arithmetic of each batch or layer normalization over the last axis by one op. As one
// ONNX node it runs faster, and its statistics are told from its weights when it is loaded again.
void FindNorms(Program& program);

}  // namespace capstan::onnx::exporter
