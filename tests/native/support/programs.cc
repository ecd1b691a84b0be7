#include "support/programs.h"

#include "autodiff/tape.h"
#include "graph/control_flow.h"
#include "runtime/call.h"
#include "runtime/variable.h"

namespace capstan::testing {

Ref<const Callback> CallbackOf(Program program) {
  return NewCallback(
      [program = std::move(program)](Invocation& call) { call.results = program(call.inputs); });
}

Program Traced(Program program, const std::vector<TensorType>& signature) {
  const auto function = New<TracedFunction>(CallbackOf(std::move(program)), "test", false);
  if (!signature.empty()) function->SetSignature(signature);
  return [function](const Tensors& inputs) { return function->Call(CurrentFrame(), inputs); };
}

Unary TracedUnary(const Unary& f) {
  const Program traced = Traced([f](const Tensors& in) { return Tensors{f(in[0])}; });
  return [traced](const Tensor& x) { return traced({x})[0]; };
}

Tensors GradientsOf(const Program& program, const Tensors& inputs) {
  const auto tape = New<Tape>();
  const Frame frame = tape->Start(CurrentFrame());
  for (const Tensor& input : inputs) tape->Watch(input);
  Tensors results;
  {
    const FrameScope scope(frame);
    results = program(inputs);
  }
  tape->Stop();
  Tensors gradients;
  for (const Gradient& gradient : tape->Differentiate({results, inputs})) {
    gradients.push_back(gradient.ToDense());
  }
  return gradients;
}

Unary Derivative(Unary f, int order) {
  if (order == 0) return f;
  return [inner = Derivative(std::move(f), order - 1)](const Tensor& x) {
    const Tensor gradient =
        GradientsOf([&](const Tensors& in) { return Tensors{inner(in[0])}; }, {x})[0];
    return gradient ? gradient : ZerosFor(x);
  };
}

Tensor Cond(const Tensor& condition, const std::function<Tensor()>& if_true,
            const std::function<Tensor()>& if_false) {
  return Branch(CurrentFrame(), CallKind::kIf, condition,
                {CallbackOf([&](const Tensors&) { return Tensors{if_true()}; }),
                 CallbackOf([&](const Tensors&) { return Tensors{if_false()}; })})[0];
}

Tensor Repeat(const Tensor& trips, const Tensor& value, const Unary& body) {
  return Loop(CurrentFrame(),
              *CallbackOf([&](const Tensors& in) { return Tensors{Call<"Less">({in[0], trips})}; }),
              *CallbackOf([&](const Tensors& in) { return Tensors{in[0] + Int(1), body(in[1])}; }),
              Tensors{Int(0), value})[1];
}

Tensor NewVariable(const Tensor& value) {
  const auto variable = New<Variable>(value.dtype(), value.shape());
  variable->Assign(value);
  return variable->NewHandle();
}

Tensor Read(const Tensor& variable) {
  return Call<"ReadVariableOp">({variable}, {{"dtype", GradientTypeOf(variable).dtype}});
}

}  // namespace capstan::testing
