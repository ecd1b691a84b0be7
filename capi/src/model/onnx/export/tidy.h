#pragma once

#include "formats/onnx/document.h"

namespace capstan::onnx::exporter {

// Drops what no output needs, stores each weight in the axis order in which it is used, and lets
// nodes give the outputs directly. Every value in the graph and its subgraphs has its own name.
void Tidy(Graph& graph);

}  // namespace capstan::onnx::exporter
