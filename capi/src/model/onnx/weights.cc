#include "model/onnx/weights.h"

#include <set>

#include "nn/weights.h"

namespace capstan::onnx {

void MakeVariables(Document& document) {
  std::set<std::string> factors;
  for (const Node& node : document.graph.nodes) {
    if (node.op != "Conv" && node.op != "Gemm" && node.op != "MatMul") continue;
    factors.insert(node.inputs.begin(), node.inputs.end());
  }
  for (StoredTensor& stored : document.graph.initializers) {
    if (kFloating.Contains(FindDType(stored.type)) && factors.contains(stored.name)) {
      stored.value = nn::NewVariable(stored.name, stored.value);
    }
  }
}

}  // namespace capstan::onnx
