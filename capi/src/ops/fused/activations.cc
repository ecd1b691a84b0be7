#include <numbers>

#include "ops/elementwise/elementwise_op.h"
#include "ops/fused/fused_op.h"

// These have no workspace, so that the compiler can take them for the elementwise ops that they
// are.

namespace capstan {
namespace {

Tensors GeluBody(const Op& /*op*/, TensorSpan inputs) {
  const Tensor& x = inputs[0];
  return {x * 0.5 * (Call<"Erf">({x * (1 / std::numbers::sqrt2)}) + 1)};
}

Tensors TanhGeluBody(const Op& /*op*/, TensorSpan inputs) {
  constexpr double kSlope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  constexpr double kCubic = 0.044715;
  const Tensor& x = inputs[0];
  return {x * 0.5 * (Call<"Tanh">({x * (Call<"Square">({x}) * (kSlope * kCubic) + kSlope)}) + 1)};
}

Tensors SwishBody(const Op& /*op*/, TensorSpan inputs) {
  return {inputs[0] * Call<"Sigmoid">(Tensors{inputs[0]})};
}

// It stands for TensorFlow's saved gradient too, whose operands may broadcast.
Tensors SwishGradientBody(const Op& /*op*/, TensorSpan inputs) {
  const Tensor gate = Call<"Sigmoid">(Tensors{inputs[1]});
  return {inputs[0] * (gate * (inputs[1] * (1.0 - gate) + 1))};
}

Tensors HardSwishBody(const Op& /*op*/, TensorSpan inputs) {
  return {inputs[0] * (Call<"Relu6">({inputs[0] + 3}) / 6)};
}

// Without a `gradient_body`, that follows from `body`.
void AddActivation(OpTable& ops, const std::string& name, const CompositeBody& body,
                   CompositeBody gradient_body = nullptr) {
  const std::string gradient = name + "Grad";
  ops.Add(name + "(x: T) -> (y: T) [T: float32]")
      .Body(body)
      .Shape(SameAsInput)
      .Kernel(LoopKernel(name))
      .Gradient(Saves::Input(0), [gradient](const Backward& b) {
        return CallFirst(GetFusedOp(gradient), Tensors{b.grad(0), b.input(0)}, {});
      });

  const bool broadcasts = static_cast<bool>(gradient_body);
  if (!broadcasts) {
    gradient_body = [body](const Op& op, TensorSpan inputs) {
      const auto needs = [](int /*input*/) { return true; };
      return Tensors{PullBack(op, body, inputs.subspan(1), needs, inputs.first(1))[0].ToDense()};
    };
  }
  ops.Add(gradient + "(dy: T, x: T) -> (dx: T) [T: float32]")
      .Body(gradient_body)
      .Shape(broadcasts ? BroadcastInputs : SameShapes)
      .Kernel(LoopKernel(gradient))
      .Gradient(Saves::AllInputs(),
                [gradient_body](const Backward& b) { return DifferentiateBody(b, gradient_body); });
}

}  // namespace

CAPSTAN_OP_FAMILY(FusedActivations) {
  AddActivation(ops, "_Gelu", GeluBody);
  AddActivation(ops, "_TanhGelu", TanhGeluBody);
  AddActivation(ops, "_Swish", SwishBody, SwishGradientBody);
  AddActivation(ops, "_HardSwish", HardSwishBody);
}

}  // namespace capstan
