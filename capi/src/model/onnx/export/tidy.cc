#include "model/onnx/export/tidy.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "runtime/call.h"

namespace capstan::onnx::exporter {
namespace {

using ReaderCounts = std::unordered_map<std::string, int>;
using Renames = std::unordered_map<std::string, std::string>;

void DropDeadNodes(Graph& graph, ReaderCounts& readers) {
  for (const ValueInfo& output : graph.outputs) ++readers[output.name];
  std::vector<Node> kept;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (std::ranges::none_of(node->outputs, [&](auto& name) { return readers.contains(name); })) {
      continue;
    }
    for (const std::string& input : node->inputs) ++readers[input];
    for (Attribute& attribute : node->attributes) {
      for (Graph& inner : attribute.graphs) DropDeadNodes(inner, readers);
    }
    kept.push_back(std::move(*node));
  }
  std::ranges::reverse(kept);
  graph.nodes = std::move(kept);
  std::erase_if(graph.initializers, [&](auto& stored) { return !readers.contains(stored.name); });
}

void Rename(Graph& graph, const Renames& renames) {
  ForEachGraph(graph, [&](Graph& each) {
    for (Node& node : each.nodes) {
      for (auto* names : {&node.inputs, &node.outputs}) {
        for (std::string& name : *names) {
          if (const auto found = renames.find(name); found != renames.end()) name = found->second;
        }
      }
    }
  });
}

// A weight that is also used in another order keeps its own, and so stays one weight.
void StoreWeightsAsUsed(Graph& graph, const ReaderCounts& readers) {
  struct View {
    StoredTensor* weight;
    Tensor value;
  };
  std::unordered_map<std::string, View> views;  // The values that are a weight's only use.
  std::unordered_map<std::string, Tensor> constants;
  for (StoredTensor& weight : graph.initializers) views[weight.name] = {&weight, weight.value};
  Renames renames;
  ForEachGraph(graph, [&](Graph& each) {
    for (Node& node : each.nodes) {
      if (node.op == "Constant") constants[node.outputs[0]] = node.attributes[0].tensors[0].value;
      if (node.op != "Reshape" && node.op != "Transpose") continue;
      const auto found = views.find(node.inputs[0]);
      if (found == views.end() || readers.at(node.inputs[0]) != 1) continue;
      const View view = found->second;
      if (node.op == "Transpose") {
        *view.weight = StoredTensor::Of(
            view.weight->name, Call<"Transpose">({view.value, Ints(node.attributes[0].ints)}));
        renames[node.outputs[0]] = view.weight->name;
        node.outputs.clear();
      } else if (constants.contains(node.inputs[1])) {
        views[node.outputs[0]] = {view.weight,
                                  Call<"Reshape">({view.value, constants[node.inputs[1]]})};
      }
    }
  });
  Rename(graph, renames);
}

void DropLastIdentities(Graph& graph) {
  std::unordered_set<std::string> computed;
  Renames renames;
  for (Node& node : graph.nodes) {
    if (node.op != "Identity") {
      computed.insert(node.outputs.begin(), node.outputs.end());
    } else if (computed.erase(node.inputs[0]) > 0) {
      renames[node.inputs[0]] = node.outputs[0];
      node.outputs.clear();
    }
  }
  Rename(graph, renames);
}

}  // namespace

void Tidy(Graph& graph) {
  ReaderCounts readers;
  DropDeadNodes(graph, readers);
  StoreWeightsAsUsed(graph, readers);
  DropLastIdentities(graph);
  readers.clear();
  DropDeadNodes(graph, readers);
}

}  // namespace capstan::onnx::exporter
