#include "graph/gradients/differentiated_body.h"

#include <algorithm>

#include "autodiff/sweep.h"
#include "autodiff/tape.h"
#include "graph/dependencies.h"
#include "graph/draw_site.h"
#include "runtime/call.h"
#include "runtime/context.h"
#include "runtime/execute.h"

namespace capstan {
namespace {

Trace& OwnerOf(const Tensor& output) {
  Trace* trace = Trace::Of(CurrentFrame());
  if (trace == nullptr) {
    RequireData(output);
    Fail(Code::kInternal, "a call that ran eagerly was recorded as one op");
  }
  return trace->OwnerOf(output);
}

// Shows a tape each op with the custom gradient that it has, if any.
class WithCustomGradients final : public Recorder {
 public:
  WithCustomGradients(Ref<Recorder> tape, OpGradients gradients)
      : tape_(std::move(tape)), gradients_(std::move(gradients)) {}

  void Record(const Op& op, TensorSpan inputs, TensorSpan outputs) override {
    Ref<const Op> shown = &op;
    if (Ref<const GradientOverride> custom = gradients_(op)) {
      shown = New<Op>(op.def(), op.AllAttrs(inputs), std::move(custom));
    }
    tape_->Record(*shown, inputs, outputs);
  }
  bool Wants(TensorSpan inputs) override { return tape_->Wants(inputs); }
  bool closed() const override { return tape_->closed(); }

 private:
  const Ref<Recorder> tape_;
  const OpGradients gradients_;
};

}  // namespace

ForwardNode::ForwardNode(const Backward& b)
    : owner_(OwnerOf(b.output_like(0))),
      node_(owner_.graph().Latest(*owner_.graph().EndpointOf(b.output_like(0)).node)),
      inputs_(owner_.graph().InputsOf(node_)) {
  for (int i = 0; i < b.num_inputs(); ++i) inputs_[i] = b.input(i);
}

std::vector<Ref<const Function>> ForwardNode::Functions() const {
  std::vector<Ref<const Function>> functions;
  for (const FunctionRef* ref : FunctionsOf(*node_.op)) {
    if (BodyOf(*ref) == nullptr) {
      Fail(Code::kUnimplemented,
           "function '{}' is recursive or has no body here, so it can be differentiated only when "
           "it is called eagerly",
           ref->name);
    }
    functions.emplace_back(BodyOf(*ref));
  }
  return functions;
}

Tensors ForwardNode::MakeBesideNode(const std::function<Tensors()>& make) const {
  const Frame frame = owner_.FrameInside(CurrentFrame());
  const FrameScope scope(frame);
  return make();
}

Tensors ForwardNode::Replace(const std::vector<Ref<const Function>>& functions,
                             TensorSpan extra_inputs) {
  Graph& graph = owner_.graph();
  NodeSpec spec = node_;
  spec.name = graph.Original(node_).name + "_saving";
  spec.op = WithSiteInside(PrepareCall(kind(), functions), SiteOf(*node_.op));
  for (const Tensor& input : extra_inputs) {
    inputs_.push_back(owner_.Substitute(input));
    spec.inputs.push_back(graph.EndpointOf(inputs_.back()));
  }
  const Node& replacement = graph.AddUnique(std::move(spec));
  graph.Replace(node_, replacement);
  Tensors outputs = graph.OutputsOf(replacement);
  // To a tape it is one more op on the same inputs. Gradients through both add up, which is right.
  for (const Ref<Recorder>& tape : CurrentFrame().tapes) {
    tape->Record(*replacement.op, inputs_, outputs);
  }
  return outputs;
}

DifferentiatedBody::DifferentiatedBody(const Function& function, Inliner inliner,
                                       const std::vector<TensorType>& types,
                                       const std::vector<int>& targets,
                                       const std::vector<int>& sources, Unconnected unconnected,
                                       uint64_t sweep_id)
    : forward(New<Trace>(CurrentFrame())) {
  for (const TensorType& type : types) arguments.push_back(forward->AddArgument(type));
  const Frame forward_frame = forward->FrameInside(CurrentFrame());
  const auto tape = New<Tape>(false, false);
  Tensors source_tensors;
  for (const int i : sources) tape->Watch(source_tensors.emplace_back(arguments[i]));
  Frame recorded = tape->Start(forward_frame);
  if (forward->body_gradients()) {
    recorded.tapes[0] = New<WithCustomGradients>(tape, forward->body_gradients());
  }
  results = inliner(function, recorded, Context::Default(), arguments);
  tape->Stop();

  const auto trace = New<Trace>(forward_frame);
  trace->CopyOuterConstants();
  const Frame backward_frame = trace->FrameInside(forward_frame);
  const FrameScope scope(backward_frame);
  Tensors target_tensors;
  Tensors seeds;
  for (const int i : targets) {
    target_tensors.push_back(results[i]);
    seeds.push_back(trace->AddArgument(GradientTypeOf(results[i]), "gradient"));
  }
  const std::vector<Gradient> gradients =
      tape->Differentiate({target_tensors, source_tensors, seeds, sweep_id});
  Tensors dense;
  for (size_t i = 0; i < sources.size(); ++i) {
    if (!gradients[i] && unconnected == Unconnected::kLeftOut) continue;
    dense.push_back(gradients[i] ? gradients[i].ToDense() : ZerosFor(source_tensors[i]));
    connected.push_back(sources[i]);
  }
  backward = trace->Close("backward", dense);
}

Tensors DifferentiatedBody::RunBackward(TensorSpan gradients, TensorSpan captures) const {
  Tensors inputs(gradients.begin(), gradients.end());
  inputs.append(captures);
  for (int i = 0; i < std::ssize(inputs); ++i) {
    // A value loses its static shape where it shares an output with another branch's padding.
    const Shape& shape = backward.function->value(i).shape();
    if (!shape.Covers(inputs[i].shape()) && !kHandle.Contains(inputs[i].dtype())) {
      inputs[i] = Call<"EnsureShape">({inputs[i]}, {{"shape", shape}});
    }
  }
  return backward.function->Run(CurrentFrame(), Context::Default(), std::move(inputs));
}

bool DifferentiatedBody::IsFromForward(const Tensor& capture) const {
  return capture.symbol() != nullptr && capture.symbol()->graph_id == forward->graph().id();
}

int DifferentiatedBody::ArgumentBehind(const Tensor& capture) const {
  Endpoint source = forward->graph().EndpointOf(capture);
  for (int input = 0; (input = ForwardedInput(*source.node->op, source.index)) >= 0;) {
    source = source.node->inputs[input];
  }
  // The arguments are the graph's first nodes.
  return source.node->id < std::ssize(arguments) ? source.node->id : -1;
}

Tensor ElementShapeOf(const Tensor& like) {
  return like.rank() < 0 ? Int(-1) : Ints(like.shape().dims());
}

Tensor EmptyListFor(const Tensor& like) {
  return Call<"EmptyTensorList">({ElementShapeOf(like), Int(-1)},
                                 {{"element_dtype", like.dtype()}});
}

}  // namespace capstan
