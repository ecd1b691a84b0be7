#include "formats/tensorflow/graph_def/nodes.h"

#include "ops/op_family.h"

namespace capstan {

CAPSTAN_OP_FAMILY(Unsupported) {
  ops.Add(fmt::format("{}(inputs: Tin) -> (outputs: Tout) [Tin: list(type) >= 0,"
                      " Tout: list(type) >= 0, op_type: string, node_def: string, reason: string]",
                      kUnsupportedOp))
      .Shape(UnknownOutputs)
      .Kernel(
          [](KernelContext& c) { Fail(Code::kUnimplemented, "{}", c.attr<std::string>("reason")); })
      .Stateful()
      .LacksGradient()
      .Internal();
}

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

const std::string& OpTypeOf(const Op& op) {
  if (op.name() == kUnsupportedOp) return op.attr<std::string>("op_type");
  if (FindAttr(op.extra_attrs(), kDirectCallAttr) != nullptr) return op.attr<FunctionRef>("f").name;
  return op.name();
}

std::vector<ArgPlace> ArgPlaces(const Op& op, const std::vector<ArgDef>& args, size_t num_inputs) {
  std::vector<ArgPlace> places;
  for (const ArgDef& arg : args) {
    const int length = op.LengthOf(arg, static_cast<int>(num_inputs));
    for (int i = 0; i < length; ++i) places.push_back({&arg, i});
  }
  return places;
}

// No op of ours has both a list and a reference among its outputs.
bool IsRef(Endpoint output) {
  const std::vector<ArgDef>& args = output.node->op->def().outputs;
  return std::cmp_less(output.index, args.size()) && args[output.index].is_ref;
}

Attrs GivenAttrs(const Op& op) {
  Attrs attrs;
  for (int i = 0; i < std::ssize(op.def().attrs); ++i) {
    if (op.attr_at(i)) attrs.push_back({op.def().attrs[i].name, op.attr_at(i)});
  }
  attrs.insert(attrs.end(), op.extra_attrs().begin(), op.extra_attrs().end());
  return attrs;
}

std::vector<const FunctionRef*> FunctionRefsIn(const AttrValue& value) {
  std::vector<const FunctionRef*> refs;
  if (value.kind() == AttrKind::kFunction) refs.push_back(&value.get<FunctionRef>());
  if (value.kind() == AttrKind::kFunctionList) {
    for (const FunctionRef& ref : value.get<std::vector<FunctionRef>>()) refs.push_back(&ref);
  }
  return refs;
}

AttrValue WithFunctions(const AttrValue& value, const std::function<void(FunctionRef&)>& change) {
  std::vector<FunctionRef> changed;
  for (const FunctionRef* ref : FunctionRefsIn(value)) change(changed.emplace_back(*ref));
  if (changed.empty()) return value;
  return value.kind() == AttrKind::kFunction ? AttrValue(changed[0]) : AttrValue(changed);
}

}  // namespace capstan
