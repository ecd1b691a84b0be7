#include "abi/tensorflow/graph/graph_handles.h"

namespace capstan::abi {

const Node& NodeOf(const Graph& graph, const TF_Operation* oper) {
  const Node& node = NodeOf(oper);
  Check(node.graph == &graph, "node '{}' belongs to another graph", node.name);
  return node;
}

std::vector<const Node*> NodesOf(const Graph& graph, const TF_Operation* const* opers, int count,
                                 const char* name) {
  std::vector<const Node*> nodes;
  for (const TF_Operation* oper : RequireArray(opers, count, name)) {
    nodes.push_back(&NodeOf(graph, oper));
  }
  return nodes;
}

Endpoint EndpointOf(TF_Output output) {
  const Node& node = NodeOf(output.oper);
  if (output.index >= 0 && output.index < node.num_outputs) return {&node, output.index};
  // Differentiating a node may have given it more outputs.
  const Node& latest = node.graph->Latest(node);
  if (output.index < 0 || output.index >= latest.num_outputs) {
    Fail(Code::kOutOfRange, "node '{}' has {} output(s), so it has no output {}", node.name,
         latest.num_outputs, output.index);
  }
  return {&latest, output.index};
}

std::vector<Endpoint> EndpointsOf(const TF_Output* outputs, int count, const char* name) {
  std::vector<Endpoint> endpoints;
  for (const TF_Output output : RequireArray(outputs, count, name)) {
    endpoints.push_back(EndpointOf(output));
  }
  return endpoints;
}

TF_Operation* ToOperation(const Node* node) {
  if (node == nullptr) return nullptr;
  return reinterpret_cast<TF_Operation*>(const_cast<Node*>(&node->graph->Original(*node)));
}

TF_Output ToOutput(Endpoint output) { return {ToOperation(output.node), output.index}; }

}  // namespace capstan::abi
