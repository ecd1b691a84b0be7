#include "graph/dataflow/flow.h"

#include <unordered_set>

namespace capstan {

FlowRole FlowRoleOf(std::string_view op_name) {
  constexpr std::pair<std::string_view, FlowRole> kRoles[] = {
      {"Switch", FlowRole::kSwitch},
      {"Merge", FlowRole::kMerge},
      {"Enter", FlowRole::kEnter},
      {"Exit", FlowRole::kExit},
      {"NextIteration", FlowRole::kNextIteration},
      {"LoopCond", FlowRole::kLoopCond}};
  if (op_name.starts_with("Ref")) op_name.remove_prefix(3);
  for (const auto& [name, role] : kRoles) {
    if (name == op_name) return role;
  }
  return FlowRole::kNone;
}

const std::vector<std::string>* BackEdgesOf(const Op& op) {
  const AttrValue* names = FindAttr(op.extra_attrs(), kBackEdgesAttr);
  return names != nullptr ? &names->get<std::vector<std::string>>() : nullptr;
}

std::vector<Endpoint> InputsWithBackEdges(const Node& node) {
  const Node& latest = node.graph->Latest(node);
  const std::vector<std::string>* back_edges = BackEdgesOf(*latest.op);
  if (back_edges == nullptr) return latest.inputs;
  std::vector<Endpoint> inputs;
  auto forward = latest.inputs.begin();
  for (const std::string& name : *back_edges) {
    if (name.empty()) {
      inputs.push_back(*forward++);
    } else if (const Node* source = node.graph->Find(name)) {  // Null while its import goes on.
      inputs.push_back({source, 0});
    }
  }
  return inputs;
}

Ref<const Function> PruneWithLoops(const Graph& graph, FunctionSpec spec) {
  Ref<const Function> acyclic = New<Function>(graph, spec);
  std::vector<const Node*> pending;
  for (const Function::Instruction& instruction : acyclic->instructions()) {
    if (BackEdgesOf(*instruction.op) != nullptr) pending.push_back(graph.Find(instruction.name));
  }
  if (pending.empty()) return acyclic;

  std::unordered_set<const Node*> seen(pending.begin(), pending.end());
  for (const Endpoint argument : spec.arguments) seen.insert(argument.node);
  while (!pending.empty()) {
    const Node& node = *pending.back();
    pending.pop_back();
    if (FlowRoleOf(node.op->name()) == FlowRole::kNextIteration) spec.targets.push_back(&node);
    std::vector<const Node*> sources = node.control_inputs;
    for (const Endpoint input : InputsWithBackEdges(node)) sources.push_back(input.node);
    for (const Node* source : sources) {
      if (seen.insert(source).second) pending.push_back(source);
    }
  }
  return New<Function>(graph, std::move(spec));
}

}  // namespace capstan
