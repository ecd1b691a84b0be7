#include "graph/gradients/graph_gradients.h"

#include <algorithm>
#include <unordered_set>

#include "abi/capstan/callback_handle.h"
#include "abi/frames.h"
#include "abi/tensorflow/graph/graph_handles.h"
#include "autodiff/recording.h"
#include "capstan/graph.h"
#include "formats/tensorflow/graph_def/nodes.h"
#include "runtime/call.h"

using namespace capstan;
using namespace capstan::abi;

namespace {

class CallbackGradient final : public GradientOverride {
 public:
  explicit CallbackGradient(Ref<const Callback> callback) : callback_(std::move(callback)) {}

  Saves saves() const override { return Saves::AllInputs() | Saves::AllOutputs(); }

  Gradients Apply(const Backward& b) const override {
    Invocation call{.frame = CurrentFrame(), .of_node = b.output(0)};
    for (int i = 0; i < b.num_inputs(); ++i) call.saved.push_back(b.input(i));
    for (int i = 0; i < b.num_outputs(); ++i) {
      call.saved.push_back(b.output(i));
      const bool has_zeros = kPlain.Contains(b.output(i).dtype());
      call.inputs.push_back(has_zeros || b.has_grad(i) ? b.grad(i) : Tensor());
    }
    callback_->Invoke(call);
    const Graph& graph = Trace::Of(CurrentFrame())->graph();
    AtNode(graph.EndpointOf(b.output(0)).node->name, [&] { CheckResults(b, call.results); });
    return call.results;
  }

 private:
  static void CheckResults(const Backward& b, TensorSpan results) {
    Check(std::ssize(results) == b.num_inputs(),
          "the custom gradient returned {} gradients, expected {}: one for each input",
          results.size(), b.num_inputs());
    for (int i = 0; i < b.num_inputs(); ++i) {
      if (!results[i] || !CanHaveGradient(b.input(i))) continue;
      const TensorType wanted = GradientTypeOf(b.input(i));
      Check(results[i].dtype() == wanted.dtype && results[i].shape().IsCompatibleWith(wanted.shape),
            "the custom gradient returned {} for input {}, which is {}", results[i], i, wanted);
    }
  }

  Ref<const Callback> callback_;
};

Ref<const GradientOverride> GradientFrom(const Capstan_Callback* callback) {
  return callback != nullptr ? New<CallbackGradient>(callback->callback) : nullptr;
}

TF_Graph& RequireWholeGraph(TF_Graph* graph) {
  if (Require(graph, "the graph").IsLoopPart()) {
    Fail(Code::kUnimplemented,
         "a loop's own graphs keep no custom gradients: set one for the op type, on the graph "
         "that gets the loop");
  }
  return *graph;
}

void RequireReachable(const std::vector<Endpoint>& ys, const std::vector<Endpoint>& xs) {
  std::unordered_set<const Node*> seen;
  for (std::vector<Endpoint> pending = ys; !pending.empty();) {
    const Node* node = pending.back().node;
    pending.pop_back();
    if (seen.insert(node).second) {
      pending.insert(pending.end(), node->inputs.begin(), node->inputs.end());
    }
  }
  for (const Endpoint x : xs) {
    Check(seen.contains(x.node), "there is no gradient for node '{}': no y depends on it",
          x.node->name);
  }
}

enum class Unreachable : uint8_t { kFails, kIsNull };

void AddGradientsTo(TF_Graph* g, const char* prefix, std::span<const TF_Output> y,
                    std::span<const TF_Output> x, const TF_Output* dx, TF_Output* dy,
                    Unreachable unreachable) {
  const Ref<TF_Graph> graph = &Require(g, "the graph");
  const int ny = static_cast<int>(y.size());
  const std::vector<Endpoint> ys = EndpointsOf(y.data(), ny, "y");
  const std::vector<Endpoint> xs = EndpointsOf(x.data(), static_cast<int>(x.size()), "x");
  const std::vector<Endpoint> seeds = EndpointsOf(dx, dx != nullptr ? ny : 0, "dx");
  RequireArray(dy, std::ssize(x), "dy");
  const std::string scope = prefix != nullptr ? prefix : graph->UnusedScope("gradients");
  CheckNode({scope, Prepare("NoOp"), {}});
  Check(prefix == nullptr || !graph->UsesScope(scope), "the prefix '{}' is in use", scope);
  if (unreachable == Unreachable::kFails) RequireReachable(ys, xs);
  const int first_node = graph->num_nodes();
  std::ranges::transform(AddGradients(graph, scope, ys, xs, seeds, graph->custom_gradients()), dy,
                         ToOutput);
  graph->MarkAsGradients(first_node, graph->num_nodes());
}

// Null unless the invocation is of a graph's custom gradient.
const Node* NodeBeingDifferentiated(const Capstan_Invocation* invocation) {
  if (invocation == nullptr || !invocation->call.of_node) return nullptr;
  const Trace* trace = Trace::Of(invocation->call.frame);
  const auto* graph = trace != nullptr ? dynamic_cast<TF_Graph*>(&trace->graph()) : nullptr;
  return graph != nullptr ? graph->EndpointOf(invocation->call.of_node).node : nullptr;
}

}  // namespace

void TF_AddGradients(TF_Graph* g, TF_Output* y, int ny, TF_Output* x, int nx, TF_Output* dx,
                     TF_Status* status, TF_Output* dy) {
  TF_AddGradientsWithPrefix(g, nullptr, y, ny, x, nx, dx, status, dy);
}

void TF_AddGradientsWithPrefix(TF_Graph* g, const char* prefix, TF_Output* y, int ny, TF_Output* x,
                               int nx, TF_Output* dx, TF_Status* status, TF_Output* dy) {
  Guard(status, [&] {
    AddGradientsTo(g, prefix, RequireArray(y, ny, "y"), RequireArray(x, nx, "x"), dx, dy,
                   Unreachable::kFails);
  });
}

void Capstan_GraphGradients(TF_Graph* graph, const char* prefix, TF_Output* y, int ny, TF_Output* x,
                            int nx, TF_Output* dx, TF_Status* status, TF_Output* dy) {
  Guard(status, [&] {
    AddGradientsTo(graph, prefix, RequireArray(y, ny, "y"), RequireArray(x, nx, "x"), dx, dy,
                   Unreachable::kIsNull);
  });
}

void Capstan_GraphSetOpGradient(TF_Graph* graph, const char* op_type, Capstan_Callback* gradient,
                                TF_Status* status) {
  Guard(status, [&] {
    RequireWholeGraph(graph).SetGradient(std::string(RequireText(op_type, "the op type")),
                                         GradientFrom(gradient));
  });
}

void Capstan_GraphSetNodeGradient(TF_Graph* graph, TF_Operation* oper, Capstan_Callback* gradient,
                                  TF_Status* status) {
  Guard(status, [&] {
    const Node& node = NodeOf(RequireWholeGraph(graph), oper);
    graph->SetGradient(node, GradientFrom(gradient));
  });
}

TF_Graph* Capstan_InvocationGraph(Capstan_Invocation* invocation) {
  return Guard(nullptr, [&] {
    const Node* node = NodeBeingDifferentiated(invocation);
    return node != nullptr ? static_cast<TF_Graph*>(const_cast<Graph*>(node->graph)) : nullptr;
  });
}

TF_Operation* Capstan_InvocationOperation(Capstan_Invocation* invocation) {
  return Guard(nullptr, [&] { return ToOperation(NodeBeingDifferentiated(invocation)); });
}

Capstan_Frame* Capstan_GraphFrame(TF_Graph* graph, TF_Status* status) {
  return Guard(status, [&] {
    const auto trace = New<Trace>(Ref<Graph>(&Require(graph, "the graph")), "");
    return new Capstan_Frame{trace->FrameInside(EmptyFrame())};
  });
}

TFE_TensorHandle* Capstan_GraphTensor(TF_Graph* graph, TF_Output output, TF_Status* status) {
  return Guard(status,
               [&] { return ToHandle(Require(graph, "the graph").TensorOf(EndpointOf(output))); });
}

TF_Output Capstan_GraphOutput(TF_Graph* graph, TFE_TensorHandle* tensor, TF_Status* status) {
  return Guard(status, [&] {
    Tensor value = RequireTensor(tensor, "the tensor");
    const Ref<Graph> owner = &Require(graph, "the graph");
    if (value.has_data()) value = New<Trace>(owner, "")->Substitute(value);
    return ToOutput(owner->EndpointOf(value));
  });
}
