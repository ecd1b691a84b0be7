#include "formats/tensorflow/graph_def/nodes.h"

namespace capstan {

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
