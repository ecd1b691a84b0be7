#include "graph/gradients/stand_in_gradient.h"

#include <algorithm>
#include <unordered_set>

#include "autodiff/sweep.h"
#include "runtime/call.h"
#include "runtime/context.h"

namespace capstan {
namespace {

// Nodes of the outer graph that stand for tensors of a body, and those computed from them.
class StandIns {
 public:
  explicit StandIns(Trace& outer) : outer_(outer), first_node_(outer.graph().num_nodes()) {}

  // A constant stays one, since gradients often ask for the value of an axis or a shape.
  Tensor For(const Tensor& real) {
    if (real.Known() != nullptr) return outer_.Substitute(real.Known()->Alias());
    const Tensor placeholder = outer_.AddArgument(real.type(), "stand_in");
    Bind(outer_.graph().EndpointOf(placeholder), real);
    return placeholder;
  }

  void Bind(Endpoint stand_in, const Tensor& real) {
    arguments_.push_back(stand_in);
    values_.push_back(real);
  }

  // Repeats in the current trace what `results` need, on the real tensors.
  Tensors Replay(const std::vector<Endpoint>& results) {
    BindOlderNodes(results);
    return New<Function>(outer_.graph(), FunctionSpec{"custom_gradient", arguments_, results})
        ->Run(CurrentFrame(), Context::Default(), values_);
  }

 private:
  // What the graph had before is captured, so that it is neither fed nor run a second time.
  void BindOlderNodes(std::vector<Endpoint> pending) {
    std::unordered_set<const Node*> seen;
    while (!pending.empty()) {
      const Endpoint output = pending.back();
      pending.pop_back();
      if (std::ranges::find(arguments_, output) != arguments_.end()) continue;
      if (output.node->id < first_node_) {
        Bind(output, outer_.graph().TensorOf(output));
      } else if (seen.insert(output.node).second) {
        pending.insert(pending.end(), output.node->inputs.begin(), output.node->inputs.end());
      }
    }
  }

  Trace& outer_;
  const int first_node_;
  std::vector<Endpoint> arguments_;
  Tensors values_;
};

class StandInGradient final : public GradientOverride {
 public:
  StandInGradient(Ref<const GradientOverride> custom, Ref<Trace> outer)
      : custom_(std::move(custom)), outer_(std::move(outer)) {}

  Saves saves() const override { return Saves::AllInputs() | Saves::AllOutputs(); }

  Gradients Apply(const Backward& b) const override {
    StandIns stand_ins(*outer_);
    const std::vector<Gradient> found = DifferentiateCopy(b, stand_ins);
    std::vector<Endpoint> results;
    for (const Gradient& gradient : found) {
      if (!gradient) continue;
      results.push_back(outer_->graph().EndpointOf(outer_->Substitute(gradient.values())));
    }
    const Tensors replayed = stand_ins.Replay(results);
    Gradients gradients;
    const Tensor* next = replayed.data();
    for (const Gradient& gradient : found) gradients.push_back(gradient ? *next++ : Tensor());
    return gradients;
  }

 private:
  // One dense or absent gradient for each input.
  std::vector<Gradient> DifferentiateCopy(const Backward& b, StandIns& stand_ins) const {
    Recording recording;
    Tensors inputs;
    for (int i = 0; i < b.num_inputs(); ++i) {
      inputs.push_back(stand_ins.For(b.input(i)));
      if (b.needs(i)) recording.Watch(inputs.back());
    }
    const Attrs attrs = b.op().AllAttrs(inputs);
    const Tensors outputs = outer_->AddOp(*Prepare(b.op().def(), attrs), inputs);
    recording.Add(*New<Op>(b.op().def(), attrs, custom_), inputs, outputs);

    Tensors targets;
    Tensors seeds;
    for (int i = 0; i < b.num_outputs(); ++i) {
      stand_ins.Bind(outer_->graph().EndpointOf(outputs[i]), b.output(i));
      if (!b.has_grad(i)) continue;
      targets.push_back(outputs[i]);
      seeds.push_back(stand_ins.For(b.grad(i)));
    }
    const Frame frame = outer_->FrameInside(EmptyFrame());
    const FrameScope scope(frame);
    return Sweep(recording, {targets, inputs, seeds, b.sweep_id()}, AfterUse::kFree);
  }

  const Ref<const GradientOverride> custom_;
  const Ref<Trace> outer_;
};

}  // namespace

Ref<const GradientOverride> ByStandIn(Ref<const GradientOverride> custom, Ref<Trace> outer) {
  return New<StandInGradient>(std::move(custom), std::move(outer));
}

}  // namespace capstan
