#include "graph/expansion.h"

#include "graph/rebuilding.h"
#include "graph/trace.h"
#include "runtime/call.h"

namespace capstan {
namespace {

bool IsFused(const Op& op) { return static_cast<bool>(op.def().body); }

// A node that has the body's results as its outputs, and so can take the fused node's place.
const Node& AddExpanded(const Ref<Graph>& graph, NodeSpec spec) {
  const auto trace = New<Trace>(graph, spec.name);
  const Frame frame = trace->FrameInside(EmptyFrame());
  const FrameScope scope(frame);
  const bool stateful = spec.op->def().stateful;
  const int first_added = graph->num_nodes();
  Tensors inputs;
  for (Endpoint input : spec.inputs) {
    // The body must wait for whatever the fused node did.
    if (stateful) {
      const Ref<const Op> pass = Prepare(OpDefOf<"Identity">());
      input = {&graph->AddUnique({spec.name + "/input", pass, {input}, spec.control_inputs}), 0};
    }
    inputs.push_back(graph->TensorOf(input));
  }
  spec.inputs.clear();
  for (const Tensor& output : spec.op->def().body(*spec.op, inputs)) {
    spec.inputs.push_back(graph->EndpointOf(trace->Substitute(output)));
  }
  for (int id = first_added; stateful && id < graph->num_nodes(); ++id) {
    if (graph->node(id).op->def().stateful) spec.control_inputs.push_back(&graph->node(id));
  }
  spec.op = Prepare(spec.inputs.empty() ? OpDefOf<"NoOp">() : OpDefOf<"IdentityN">());
  return graph->AddUnique(std::move(spec));
}

}  // namespace

Ref<const Function> WithFusedOpsExpanded(const Function& function) {
  if (!HasOp(function, IsFused)) return nullptr;
  const auto graph = New<Graph>();
  FunctionSpec spec = SpecLike(function, *graph);
  std::vector<Endpoint> values = spec.arguments;
  std::vector<const Node*> nodes;
  for (const Function::Instruction& instruction : function.instructions()) {
    NodeSpec copy{instruction.name, instruction.op, {}};
    for (const int input : instruction.inputs) copy.inputs.push_back(values[input]);
    for (const int earlier : instruction.control_inputs) {
      copy.control_inputs.push_back(nodes[earlier]);
    }
    const bool is_fused = IsFused(*instruction.op);
    nodes.push_back(is_fused ? &AddExpanded(graph, std::move(copy))
                             : &graph->AddUnique(std::move(copy)));
    for (int i = 0; i < instruction.num_outputs; ++i) {
      values.push_back({nodes.back(), i});
      graph->Refine(values.back(), function.value(instruction.first_output + i).type());
    }
  }
  for (const int result : function.results()) spec.results.push_back(values[result]);
  for (const int target : function.targets()) spec.targets.push_back(nodes[target]);
  return New<Function>(*graph, std::move(spec));
}

}  // namespace capstan
