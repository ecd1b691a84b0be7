#include "session/lowering.h"

#include <algorithm>
#include <unordered_set>

#include "formats/tensorflow/graph_def/nodes.h"
#include "runtime/call.h"
#include "session/dataflow.h"

namespace capstan {
namespace {

// The shared_name by which clients ask for a new resource on each run.
constexpr std::string_view kAnonymousName = "cd2c89b7-88b7-44c8-ad83-06c2a9158347";

bool HasStep(const Function& function, const std::function<bool(const Op&)>& matches) {
  return std::ranges::any_of(function.steps(), [&](const auto& step) { return matches(*step.op); });
}

bool TakesRef(const Op& op) { return std::ranges::any_of(op.def().inputs, &ArgDef::is_ref); }

Endpoint AddArgument(Graph& graph, const std::string& name, const TensorType& type) {
  const Endpoint argument{
      &graph.AddUnique({"_" + name, Prepare(OpDefOf<"Placeholder">(), {{"dtype", type.dtype}})})};
  graph.Refine(argument, type);
  return argument;
}

// A function with the name and parameters of `like`, whose arguments are added to `graph`.
FunctionSpec SpecLike(const Function& like, Graph& graph) {
  FunctionSpec spec{like.name(),         {},          {}, {}, like.argument_names(),
                    like.result_names(), like.attrs()};
  for (int i = 0; i < like.num_arguments(); ++i) {
    spec.arguments.push_back(AddArgument(graph, like.argument_names()[i], like.value(i).type()));
  }
  return spec;
}

// A reference becomes a resource handle, and is read by each op that wants its value.
class VariableLowering {
 public:
  VariableLowering(const Function& function, std::function<Tensor(const std::string&)> variable_of)
      : function_(function), variable_of_(std::move(variable_of)) {}

  Trace::Closure Run() {
    for (const Endpoint argument : spec_.arguments) values_.push_back({argument});
    for (const Function::Step& step : function_.steps()) Lower(step);
    for (const int result : function_.results()) spec_.results.push_back(Read(result, {}));
    spec_.targets = NodesOf(function_.targets());
    return {PruneWithLoops(graph_, std::move(spec_)), std::move(captures_)};
  }

 private:
  struct Value {
    Endpoint endpoint;
    bool is_ref = false;
  };

  std::vector<const Node*> NodesOf(const std::vector<int>& steps) const {
    std::vector<const Node*> nodes(steps.size());
    std::ranges::transform(steps, nodes.begin(), [&](int step) { return nodes_[step]; });
    return nodes;
  }

  Endpoint Read(int value, const std::vector<const Node*>& after) {
    if (!values_[value].is_ref) return values_[value].endpoint;
    const Endpoint handle = values_[value].endpoint;
    const auto op =
        Prepare(OpDefOf<"ReadVariableOp">(), {{"dtype", function_.value(value).dtype()}});
    return {&graph_.AddUnique({"_read/" + handle.node->name, op, {handle}, after})};
  }

  void Lower(const Function::Step& step) {
    const Op& op = *step.op;
    NodeSpec spec{step.name, step.op, {}, NodesOf(step.control_inputs)};
    if (IsSessionResource(op)) return Capture(step);
    // The `read` node that TensorFlow 1 gives each variable shares its memory, and so sees updates.
    const bool is_alias = op.name() == "Identity" && step.control_inputs.empty() &&
                          values_[step.inputs[0]].is_ref && op.gradient_override() == nullptr;
    const std::vector<ArgPlace> places = ArgPlaces(op, op.def().inputs, step.inputs.size());
    for (size_t i = 0; i < places.size(); ++i) {
      const Value& input = values_[step.inputs[i]];
      const bool wants_ref = places[i].arg->is_ref || is_alias;
      Check(input.is_ref || !wants_ref, "node '{}': input {} is a variable, which cannot be fed",
            step.name, places[i].arg->name);
      spec.inputs.push_back(wants_ref ? input.endpoint : Read(step.inputs[i], spec.control_inputs));
    }
    if (is_alias || TakesRef(op)) LowerRefOp(op, spec);
    const Node& node = graph_.Add(std::move(spec));
    nodes_.push_back(&node);
    for (int i = 0; i < step.num_outputs; ++i) {
      values_.push_back({{&node, i}, is_alias || (TakesRef(op) && op.def().outputs[i].is_ref)});
    }
  }

  void Capture(const Function::Step& step) {
    const Tensor& handle = captures_.emplace_back(variable_of_(step.name));
    // Not the handle's own type, which has the shape of the present value.
    const Tensor& declared = function_.value(step.first_output);
    const bool is_ref = step.op->def().outputs[0].is_ref;
    const TensorType type =
        is_ref ? HandleType(handle.dtype(), {declared.dtype()}) : declared.type();
    spec_.arguments.push_back(AddArgument(graph_, step.name, type));
    spec_.argument_names.push_back(fmt::format("variable_{}", captures_.size()));
    const Node& node = graph_.Add({step.name,
                                   Prepare(OpDefOf<"Identity">()),
                                   {spec_.arguments.back()},
                                   NodesOf(step.control_inputs)});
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
    if (name == "IsVariableInitialized") {
      spec.op = Prepare("VarIsInitializedOp");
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
  std::vector<const Node*> nodes_;  // By step.
};

}  // namespace

Ref<const Function> PruneWithLoops(const Graph& graph, FunctionSpec spec) {
  Ref<const Function> acyclic = New<Function>(graph, spec);
  std::vector<const Node*> pending;
  for (const Function::Step& step : acyclic->steps()) {
    if (BackEdgesOf(*step.op) != nullptr) pending.push_back(graph.Find(step.name));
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

bool IsSessionResource(const Op& op) {
  if (op.name() == "VarHandleOp") return op.attr<std::string>("shared_name") != kAnonymousName;
  return op.name() == "VariableV2" || op.name() == "Variable" || op.name() == "HashTableV2";
}

Trace::Closure WithVariablesCaptured(const Ref<const Function>& function,
                                     const std::function<Tensor(const std::string&)>& variable_of) {
  if (!HasStep(*function, IsSessionResource) && !HasStep(*function, TakesRef))
    return {function, {}};
  return VariableLowering(*function, variable_of).Run();
}

Ref<const Function> WithDataflowWrapped(const Ref<const Function>& function) {
  const auto is_flow = [](const Op& op) { return FlowRoleOf(op.name()) != FlowRole::kNone; };
  if (!HasStep(*function, is_flow)) return function;
  Graph graph;
  FunctionSpec spec = SpecLike(*function, graph);
  const Node& run = graph.Add({"dataflow", PrepareDataflow(*function), spec.arguments});
  for (int i = 0; i < function->num_results(); ++i) {
    graph.Refine(spec.results.emplace_back(Endpoint{&run, i}), function->result(i).type());
  }
  spec.targets = {&run};
  return New<Function>(graph, std::move(spec));
}

}  // namespace capstan
