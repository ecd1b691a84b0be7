#include "model/onnx/weights/merged.h"

#include <algorithm>
#include <optional>
#include <unordered_set>
#include <utility>

#include "model/onnx/weights/hints.h"
#include "model/onnx/weights/operands.h"

namespace capstan::onnx {
namespace {

// The positions of the floating-point ones.
std::unordered_map<std::string, size_t> FloatInitializersOf(const Graph& graph) {
  std::unordered_map<std::string, size_t> positions;
  for (size_t i = 0; i < graph.initializers.size(); ++i) {
    const StoredTensor& stored = graph.initializers[i];
    if (kFloating.Contains(stored.value.dtype())) positions.emplace(stored.name, i);
  }
  return positions;
}

void AddCopy(Graph& graph, size_t original, const std::string& name, bool lists_as_input) {
  StoredTensor copy = StoredTensor::Of(name, graph.initializers[original].value);
  if (lists_as_input) graph.inputs.push_back({name, copy.type, copy.value.shape()});
  graph.initializers.push_back(std::move(copy));
}

// Files before IR version 4 must list every initializer as an input too.
bool ListsInitializersAsInputs(const Graph& graph) {
  return !graph.initializers.empty() &&
         std::ranges::count(graph.inputs, graph.initializers[0].name, &ValueInfo::name) > 0;
}

bool MayBeAlias(const Node& node) {
  return node.op == "Identity" && node.domain.empty() && node.name.starts_with("Identity_") &&
         node.inputs.size() == 1 && node.outputs.size() == 1;
}

}  // namespace

std::string UniqueNames::Take(const std::string& wanted) {
  std::string name = wanted;
  while (!suffixes_.try_emplace(name, 0).second) {
    name = fmt::format("{}_{}", wanted, ++suffixes_[wanted]);
  }
  return name;
}

void SeparateAliases(Graph& graph) {
  const auto positions = FloatInitializersOf(graph);
  const bool lists_as_input = ListsInitializersAsInputs(graph);
  // An Identity that is a tensor's only reader is just another name for it.
  std::vector<int> readers(graph.initializers.size());
  std::unordered_set<std::string> ends;
  for (const ValueInfo& info : graph.inputs) ends.insert(info.name);
  for (const ValueInfo& info : graph.outputs) ends.insert(info.name);
  ForEachGraph(std::as_const(graph), [&](const Graph& inner) {
    for (const Node& node : inner.nodes) {
      for (const std::string& name : node.inputs) {
        if (const auto found = positions.find(name); found != positions.end()) {
          readers[found->second] = std::min(readers[found->second] + 1, 2);
        }
      }
    }
  });

  std::vector<std::optional<bool>> is_uniform(graph.initializers.size());
  std::erase_if(graph.nodes, [&](const Node& node) {
    const auto found = MayBeAlias(node) ? positions.find(node.inputs[0]) : positions.end();
    if (found == positions.end() || ends.contains(node.outputs[0])) return false;
    const size_t original = found->second;
    if (readers[original] < 2) return false;
    // A layer that is called twice is folded twice, and those two are one weight.
    const Naming naming = NamingOf(node.outputs[0]);
    if (naming == Naming::kFolded || naming == Naming::kGenerated) {
      std::optional<bool>& uniform = is_uniform[original];
      if (!uniform) uniform = Pattern(graph.initializers[original].value).is_uniform;
      if (!uniform.value_or(false)) return false;
    }
    AddCopy(graph, original, node.outputs[0], lists_as_input);
    return true;
  });
}

void SeparateStatistics(Graph& graph) {
  const auto positions = FloatInitializersOf(graph);
  const bool lists_as_input = ListsInitializersAsInputs(graph);
  std::unordered_set<std::string> read_otherwise;
  std::vector<std::string*> statistics;
  for (Node& node : graph.nodes) {
    const Slots slots(node);
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (!positions.contains(node.inputs[i])) continue;
      if (slots[i] == Slot::kStatistic) {
        statistics.push_back(&node.inputs[i]);
      } else if (slots[i] != Slot::kMeasured) {
        read_otherwise.insert(node.inputs[i]);
      }
    }
  }
  std::erase_if(statistics,
                [&](const std::string* name) { return !read_otherwise.contains(*name); });
  if (statistics.empty()) return;

  UniqueNames names;
  ForEachGraph(std::as_const(graph), [&](const Graph& inner) {
    for (const StoredTensor& stored : inner.initializers) names.Reserve(stored.name);
    for (const ValueInfo& input : inner.inputs) names.Reserve(input.name);
    for (const Node& node : inner.nodes) {
      for (const std::string& name : node.outputs) names.Reserve(name);
    }
  });
  for (std::string* name : statistics) {
    const size_t original = positions.at(*name);
    *name = names.Take(*name + "_statistic");
    AddCopy(graph, original, *name, lists_as_input);
  }
}

}  // namespace capstan::onnx
