#include <optional>

#include "abi/tensorflow/graph/graph_handles.h"
#include "formats/tensorflow/graph_def/nodes.h"
#include "graph/calls.h"
#include "graph/control_flow.h"
#include "session/lowering.h"

using namespace capstan;
using namespace capstan::abi;

namespace {

// The graph of a loop's condition or body. It shares the functions of the graph that gets the loop.
struct LoopPart final : TF_Graph {
  LoopPart(TF_Graph& outer_graph, std::vector<Endpoint> initial_values, const char* stem)
      : TF_Graph(outer_graph.library()), outer(&outer_graph), initial(std::move(initial_values)) {
    for (const Endpoint value : initial) {
      // A trip may change any shape, but a variable stays the same one.
      TensorType type = outer->TensorOf(value).type();
      if (type.dtype != DType::kResource) type = {type.dtype};
      const Endpoint input{&Add({fmt::format("{}_{}", stem, inputs.size()),
                                 Prepare("Placeholder", {{"dtype", type.dtype}}),
                                 {}})};
      Refine(input, type);
      inputs.push_back(ToOutput(input));
    }
  }

  bool IsLoopPart() const override { return true; }

  Ref<const Function> ToFunction(const char* role, std::vector<Endpoint> results) const {
    return PruneWithLoops(*this, {fmt::format("while_{}_{}", role, id()),
                                  EndpointsOf(inputs.data(), static_cast<int>(inputs.size()), role),
                                  std::move(results)});
  }

  const Ref<TF_Graph> outer;
  const std::vector<Endpoint> initial;
  std::vector<TF_Output> inputs;
  std::vector<TF_Output> outputs;
};

const LoopPart& PartOf(const TF_Graph* graph) {
  const auto* part = dynamic_cast<const LoopPart*>(graph);
  Check(part != nullptr, "the loop's parameters did not come from TF_NewWhile");
  return *part;
}

const Node& AddLoop(const TF_WhileParams& params) {
  const LoopPart& condition = PartOf(params.cond_graph);
  const LoopPart& body = PartOf(params.body_graph);
  NodeSpec spec{&Require(params.name, "the loop's name"), nullptr, body.initial};
  AtNode(spec.name, [&] {
    Check(params.cond_output.oper != nullptr, "cond_output is not set");
    for (size_t i = 0; i < body.outputs.size(); ++i) {
      Check(body.outputs[i].oper != nullptr, "body_outputs[{}] is not set", i);
    }
    CheckCondition(condition.TensorOf(EndpointOf(params.cond_output)), "While");
    const auto next = EndpointsOf(body.outputs.data(), params.ninputs, "body_outputs");
    spec.op = PrepareCall(CallKind::kWhile,
                          {condition.ToFunction("cond", {EndpointOf(params.cond_output)}),
                           body.ToFunction("body", next)});
  });
  CheckNode(spec);
  return body.outer->Add(std::move(spec));
}

}  // namespace

TF_WhileParams TF_NewWhile(TF_Graph* g, TF_Output* inputs, int ninputs, TF_Status* status) {
  const auto params = Guard(status, [&]() -> std::optional<TF_WhileParams> {
    const std::vector<Endpoint> initial = EndpointsOf(inputs, ninputs, "inputs");
    Check(!initial.empty(), "a loop needs at least one input");
    auto condition = New<LoopPart>(Require(g, "the graph"), initial, "cond_input");
    auto body = New<LoopPart>(*g, initial, "body_input");
    body->outputs.resize(initial.size(), {nullptr, -1});
    LoopPart* given_condition = condition.Detach();
    LoopPart* given_body = body.Detach();
    return TF_WhileParams{.ninputs = ninputs,
                          .cond_graph = given_condition,
                          .cond_inputs = given_condition->inputs.data(),
                          .cond_output = {nullptr, -1},
                          .body_graph = given_body,
                          .body_inputs = given_body->inputs.data(),
                          .body_outputs = given_body->outputs.data(),
                          .name = nullptr};
  });
  return params.value_or(
      TF_WhileParams{0, nullptr, nullptr, {}, nullptr, nullptr, nullptr, nullptr});
}

void TF_FinishWhile(const TF_WhileParams* params, TF_Status* status, TF_Output* outputs) {
  Guard(status, [&] {
    RequireArray(outputs, Require(params, "params").ninputs, "outputs");
    const Node& loop = AddLoop(*params);
    for (int i = 0; i < params->ninputs; ++i) outputs[i] = ToOutput({&loop, i});
  });
  TF_AbortWhile(params);
}

void TF_AbortWhile(const TF_WhileParams* params) {
  if (params == nullptr) return;
  TF_DeleteGraph(params->cond_graph);
  TF_DeleteGraph(params->body_graph);
}
