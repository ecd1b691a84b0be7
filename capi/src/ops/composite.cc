#include "ops/composite.h"

#include "autodiff/tape.h"
#include "graph/trace.h"

namespace capstan {
namespace {

void TraceForShapes(ShapeContext& c, const CompositeBody& body) {
  const auto trace = New<Trace>(New<Graph>(), "");
  Tensors inputs;
  for (const Tensor& input : c.inputs()) {
    const Tensor* known = input.Known();
    inputs.push_back(known != nullptr ? trace->Substitute(known->Twin())
                                      : trace->AddArgument(input.type()));
  }
  const Frame frame = trace->FrameInside(EmptyFrame());
  const FrameScope scope(frame);
  const Tensors outputs = body(c.op(), inputs);
  for (int i = 0; i < c.num_outputs(); ++i) c.SetLike(i, outputs[i]);
}

}  // namespace

void RunBody(KernelContext& c, const CompositeBody& body) {
  const Frame unrecorded = c.frame().Eager();
  const FrameScope scope(unrecorded);
  Tensors outputs = body(c.op(), c.inputs());
  for (int i = 0; i < c.num_outputs(); ++i) c.SetOutput(i, std::move(outputs[i]));
}

Gradients PullBack(const Op& op, const CompositeBody& body, TensorSpan inputs,
                   const std::function<bool(int)>& needs, TensorSpan grads) {
  const auto tape = New<Tape>(false, false);
  Tensors own_inputs;
  Tensors sources;
  for (int i = 0; i < std::ssize(inputs); ++i) {
    // One tensor may be two of the inputs.
    own_inputs.push_back(needs(i) ? Call<"Identity">({inputs[i]}) : inputs[i]);
    if (needs(i)) tape->Watch(sources.emplace_back(own_inputs.back()));
  }
  Tensors outputs;
  {
    const Frame recorded = tape->Start(CurrentFrame());
    const FrameScope scope(recorded);
    outputs = body(op, own_inputs);
  }
  tape->Stop();
  Tensors targets;
  Tensors seeds;
  for (size_t i = 0; i < grads.size(); ++i) {
    if (!grads[i]) continue;
    targets.push_back(outputs[i]);
    seeds.push_back(grads[i]);
  }
  const std::vector<Gradient> found = tape->Differentiate({targets, sources, seeds});
  Gradients gradients;
  for (int i = 0, next = 0; i < std::ssize(inputs); ++i) {
    gradients.push_back(needs(i) ? found[next++] : Gradient());
  }
  return gradients;
}

Gradients DifferentiateBody(const Backward& b, const CompositeBody& body) {
  Tensors inputs;
  Tensors grads;
  for (int i = 0; i < b.num_inputs(); ++i) inputs.push_back(b.input(i));
  for (int i = 0; i < b.num_outputs(); ++i) grads.push_back(b.has_grad(i) ? b.grad(i) : Tensor());
  return PullBack(b.op(), body, inputs, [&](int i) { return b.needs(i); }, grads);
}

OpBuilder AddComposite(OpTable& ops, std::string_view signature, const CompositeBody& body,
                       ShapeRule check) {
  return ops.Add(signature)
      .Shape([body, check = std::move(check)](ShapeContext& c) {
        if (check) check(c);
        if (!std::ranges::all_of(c.inputs(), &Tensor::has_data)) TraceForShapes(c, body);
      })
      .Kernel([body](KernelContext& c) { RunBody(c, body); })
      .Gradient(Saves::AllInputs(),
                [body](const Backward& b) { return DifferentiateBody(b, body); });
}

}  // namespace capstan
