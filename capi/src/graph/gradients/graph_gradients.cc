#include "graph/gradients/graph_gradients.h"

#include <algorithm>
#include <map>
#include <unordered_set>

#include "autodiff/sweep.h"
#include "graph/calls.h"
#include "graph/gradients/stand_in_gradient.h"

namespace capstan {
namespace {

// In the order of creation.
std::vector<const Node*> Ancestors(const std::vector<Endpoint>& outputs) {
  std::unordered_set<const Node*> seen;
  std::vector<const Node*> found;
  const auto visit = [&](const std::vector<Endpoint>& endpoints) {
    for (const Endpoint endpoint : endpoints) {
      if (seen.insert(endpoint.node).second) found.push_back(endpoint.node);
    }
  };
  visit(outputs);
  for (size_t next = 0; next < found.size();) visit(found[next++]->inputs);
  std::ranges::sort(found, {}, &Node::id);
  return found;
}

// The ancestors of `ys`, and if one of them pops, of every push too.
std::vector<const Node*> NodesBehind(const Graph& graph, std::vector<Endpoint> ys) {
  const auto use_of = [&](const Node* node) {
    return StackUseOf(*node->op, graph.OutputsOf(*node));
  };
  std::vector<const Node*> nodes = Ancestors(ys);
  if (std::ranges::none_of(nodes, &StackUse::pops, use_of)) return nodes;
  for (int id = 0, count = graph.num_nodes(); id < count; ++id) {
    if (use_of(&graph.node(id)).pushes) ys.push_back({&graph.node(id), 0});
  }
  return Ancestors(ys);
}

// Reads each output once: refining it on another thread would give it a new id in mid-replay.
class StableTensors {
 public:
  explicit StableTensors(const Graph& graph) : graph_(graph) {}

  Tensors Of(const std::vector<Endpoint>& endpoints) {
    Tensors tensors;
    for (const Endpoint endpoint : endpoints) {
      const Tensor current = graph_.TensorOf(endpoint);
      tensors.push_back(
          tensors_.try_emplace({endpoint.node->id, endpoint.index}, current).first->second);
    }
    return tensors;
  }

  Tensors OutputsOf(const Node& node) {
    std::vector<Endpoint> outputs(node.num_outputs);
    for (int i = 0; i < node.num_outputs; ++i) outputs[i] = {&node, i};
    return Of(outputs);
  }

 private:
  const Graph& graph_;
  std::map<std::pair<int, int>, Tensor> tensors_;
};

}  // namespace

std::vector<Endpoint> AddGradients(const Ref<Graph>& graph, const std::string& prefix,
                                   const std::vector<Endpoint>& ys, const std::vector<Endpoint>& xs,
                                   const std::vector<Endpoint>& seeds,
                                   const CustomGradients& custom) {
  StableTensors tensors(*graph);
  const Tensors targets = tensors.Of(ys);
  const Tensors sources = tensors.Of(xs);
  const Tensors weights = tensors.Of(seeds);
  const GradientRequest request{targets, sources, weights};
  Validate(request);

  Recording recording;
  for (const Tensor& source : sources) recording.Watch(source);
  for (const Node* node : NodesBehind(*graph, ys)) {
    const Tensors inputs = tensors.Of(node->inputs);
    // A call's replacement has more operands, and any other node's has changed attrs.
    Ref<const Op> op =
        CallKindOf(*node->op) != CallKind::kNone ? node->op : graph->Latest(*node).op;
    if (Ref<const GradientOverride> own = custom.of_node ? custom.of_node(*node) : nullptr) {
      op = New<Op>(op->def(), op->AllAttrs(inputs), std::move(own));
    }
    const Tensors outputs = tensors.OutputsOf(*node);
    recording.Add(*op, inputs, outputs);
    LinkStacks(recording, *op, inputs, outputs);
  }

  const auto trace = New<Trace>(graph, prefix);
  if (custom.in_bodies) {
    trace->set_body_gradients([find = custom.in_bodies, outer = trace.get()](const Op& op) {
      const Ref<const GradientOverride> found = find(op);
      return found ? ByStandIn(found, outer) : found;
    });
  }
  const Frame frame = trace->FrameInside(EmptyFrame());
  const FrameScope scope(frame);
  std::vector<Endpoint> gradients;
  for (const Gradient& gradient : Sweep(recording, request, AfterUse::kFree)) {
    gradients.push_back(gradient ? graph->EndpointOf(trace->Substitute(gradient.ToDense()))
                                 : Endpoint());
  }
  return gradients;
}

}  // namespace capstan
