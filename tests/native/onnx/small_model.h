#pragma once

#include "formats/onnx/document.h"
#include "support/tensors.h"

namespace capstan::testing {

// Two matrix products in a row, from [1,32] to [1,20]. The value between them is "hidden".
inline onnx::Document TwoProducts() {
  using onnx::ElementType;
  onnx::Document document = {8, {{"", 18}}, {"two products"}};
  onnx::Graph& graph = document.graph;
  graph.inputs = {{"input.1", ElementType::kFloat32, {1, 32}}};
  graph.initializers = {onnx::StoredTensor::Of("/first/weight", Random({32, 16}, 1)),
                        onnx::StoredTensor::Of("onnx::MatMul_7", Random({16, 20}, 2))};
  graph.nodes = {{"MatMul", {"input.1", "/first/weight"}, {"hidden"}},
                 {"MatMul", {"hidden", "onnx::MatMul_7"}, {"y"}}};
  graph.outputs = {{"y", ElementType::kFloat32, {1, 20}}};
  return document;
}

}  // namespace capstan::testing
