#include "session/lowering.h"

#include <algorithm>

#include "formats/tensorflow/graph_def/nodes.h"
#include "graph/rebuilding.h"
#include "ops/lookup/table.h"
#include "ops/state/named_resource.h"
#include "runtime/call.h"

namespace capstan {
namespace {

bool TakesRef(const Op& op) { return std::ranges::any_of(op.def().inputs, &ArgDef::is_ref); }

// A reference becomes a resource handle, and is read by each op that wants its value.
class VariableLowering {
 public:
  VariableLowering(const Function& function, std::function<Tensor(const std::string&)> variable_of)
      : function_(function), variable_of_(std::move(variable_of)) {}

  Trace::Closure Run() {
    for (const Endpoint argument : spec_.arguments) values_.push_back({argument});
    for (const Function::Instruction& instruction : function_.instructions()) Lower(instruction);
    for (const int result : function_.results()) spec_.results.push_back(Read(result, {}));
    spec_.targets = NodesOf(function_.targets());
    return {PruneWithLoops(graph_, std::move(spec_)), std::move(captures_)};
  }

 private:
  struct Value {
    Endpoint endpoint;
    bool is_ref = false;
  };

  std::vector<const Node*> NodesOf(const std::vector<int>& instructions) const {
    std::vector<const Node*> nodes(instructions.size());
    std::ranges::transform(instructions, nodes.begin(),
                           [&](int instruction) { return nodes_[instruction]; });
    return nodes;
  }

  Endpoint Read(int value, const std::vector<const Node*>& after) {
    if (!values_[value].is_ref) return values_[value].endpoint;
    const Endpoint handle = values_[value].endpoint;
    const auto op =
        Prepare(OpDefOf<"ReadVariableOp">(), {{"dtype", function_.value(value).dtype()}});
    return {&graph_.AddUnique({"_read/" + handle.node->name, op, {handle}, after})};
  }

  void Lower(const Function::Instruction& instruction) {
    const Op& op = *instruction.op;
    NodeSpec spec{instruction.name, instruction.op, {}, NodesOf(instruction.control_inputs)};
    if (IsSessionResource(op)) return Capture(instruction);
    // The `read` node that TensorFlow 1 gives each variable shares its memory, and so sees updates.
    const bool is_alias = op.name() == "Identity" && instruction.control_inputs.empty() &&
                          values_[instruction.inputs[0]].is_ref &&
                          op.gradient_override() == nullptr;
    const std::vector<ArgPlace> places = ArgPlaces(op, op.def().inputs, instruction.inputs.size());
    for (size_t i = 0; i < places.size(); ++i) {
      const Value& input = values_[instruction.inputs[i]];
      const bool wants_ref = places[i].arg->is_ref || is_alias;
      Check(input.is_ref || !wants_ref, "node '{}': input {} is a variable, which cannot be fed",
            instruction.name, places[i].arg->name);
      spec.inputs.push_back(wants_ref ? input.endpoint
                                      : Read(instruction.inputs[i], spec.control_inputs));
    }
    if (is_alias || TakesRef(op)) LowerRefOp(op, spec);
    const Node& node = graph_.Add(std::move(spec));
    nodes_.push_back(&node);
    for (int i = 0; i < instruction.num_outputs; ++i) {
      values_.push_back({{&node, i}, is_alias || (TakesRef(op) && op.def().outputs[i].is_ref)});
    }
  }

  void Capture(const Function::Instruction& instruction) {
    const Tensor& handle = captures_.emplace_back(variable_of_(instruction.name));
    // Not the handle's own type, which has the shape of the present value.
    const Tensor& declared = function_.value(instruction.first_output);
    const bool is_ref = instruction.op->def().outputs[0].is_ref;
    const TensorType type =
        is_ref ? HandleType(handle.dtype(), {declared.dtype()}) : declared.type();
    spec_.arguments.push_back(AddArgument(graph_, instruction.name, type));
    spec_.argument_names.push_back(fmt::format("variable_{}", captures_.size()));
    const Node& node = graph_.Add({instruction.name,
                                   Prepare(OpDefOf<"Identity">()),
                                   {spec_.arguments.back()},
                                   NodesOf(instruction.control_inputs)});
    nodes_.push_back(&node);
    values_.push_back({{&node, 0}, is_ref});
  }

  void LowerRefOp(const Op& op, NodeSpec& spec) {
    std::string name = op.name();
    Attrs attrs = GivenAttrs(op);
    std::erase_if(attrs, [](const Attr& attr) { return attr.name == "T"; });
    if (name == "Identity" || name.starts_with("Ref")) {
      spec.op = Prepare(name == "Identity" ? name : name.substr(3), attrs);
      return;
    }
    if (op.def().inputs[0].name == "table_handle") {
      spec.op = Prepare(name + "V2", attrs);
      return;
    }
    if (name == "IsVariableInitialized") {
      spec.op = Prepare("VarIsInitializedOp");
      return;
    }
    if (name.starts_with("Queue") || name.starts_with("Reader")) {
      spec.op = Prepare(name + "V2", attrs);
      return;
    }
    if (name == "CountUpTo") {
      attrs.push_back({"T", GradientTypeOf(graph_.TensorOf(spec.inputs[0])).dtype});
      spec.op = Prepare("ResourceCountUpTo", attrs);
      return;
    }
    if (name == "Assign") {
      // The value may be a feed, whose memory the caller will use again.
      spec.inputs[1] = {&graph_.AddUnique({"_copy", Prepare("DeepCopy"), {spec.inputs[1]}})};
    }
    name = name.starts_with("Assign") ? name + "VariableOp" : "Resource" + name;
    const Node& update = graph_.AddUnique(
        {"_update/" + spec.name, Prepare(name, attrs), spec.inputs, spec.control_inputs});
    spec = {spec.name, Prepare(OpDefOf<"Identity">()), {spec.inputs[0]}, {&update}};
  }

  const Function& function_;
  const std::function<Tensor(const std::string&)> variable_of_;
  Graph graph_;
  FunctionSpec spec_ = SpecLike(function_, graph_);
  Tensors captures_;
  std::vector<Value> values_;
  std::vector<const Node*> nodes_;  // By instruction.
};

}  // namespace

bool MakesNamedResource(const Op& op) {
  if (!op.def().inputs.empty() || op.def().IndexOf("shared_name") < 0) return false;
  const auto makes = [&](const char* kind) { return op.name().find(kind) != std::string::npos; };
  return (makes("Iterator") || makes("Queue") || makes("Reader")) &&
         op.attr<std::string>("shared_name") != kAnonymousName;
}

bool IsSessionResource(const Op& op) {
  if (MakesNamedResource(op)) return true;
  if (op.name() == "VarHandleOp") return op.attr<std::string>("shared_name") != kAnonymousName;
  return op.name() == "VariableV2" || op.name() == "Variable" || Table::IsMadeBy(op.name());
}

Trace::Closure WithVariablesCaptured(const Ref<const Function>& function,
                                     const std::function<Tensor(const std::string&)>& variable_of) {
  if (!HasOp(*function, IsSessionResource) && !HasOp(*function, TakesRef)) return {function, {}};
  return VariableLowering(*function, variable_of).Run();
}

}  // namespace capstan
