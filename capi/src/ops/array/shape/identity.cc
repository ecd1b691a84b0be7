// Ops that pass a value on unchanged.

#include "ops/op_family.h"

namespace capstan {
namespace {

void LikeInputs(ShapeContext& c) {
  for (int i = 0; i < c.num_outputs(); ++i) c.SetLike(i, c.input(i));
}

void PassInputs(KernelContext& c) {
  for (int i = 0; i < c.num_outputs(); ++i) c.SetOutput(i, c.input(i));
}

Gradients PassGradients(const Backward& b) {
  Gradients gradients;
  for (int i = 0; i < b.num_outputs(); ++i) gradients.push_back(b.raw_grad(i));
  return gradients;
}

Gradients RefuseGradient(const Backward& b) {
  const auto& message = b.attr<std::string>("message");
  Fail(Code::kFailedPrecondition, "a gradient reached PreventGradient{}{}",
       message.empty() ? "" : ": ", message);
}

void EnsuredShape(ShapeContext& c) {
  const auto& expected = c.attr<Shape>("shape");
  const std::optional<Shape> merged = Merge(c.shape(0), expected);
  if (!merged) Fail(Code::kInvalidArgument, "expected shape {}, got {}", expected, c.input(0));
  c.SetLike(0, c.input(0));
  c.SetShape(0, *merged);
}

}  // namespace

CAPSTAN_OP_FAMILY(Identity) {
  const auto add = [&](const char* signature) {
    return ops.Add(signature)
        .Shape(LikeInputs)
        .Kernel(PassInputs)
        .Gradient(Saves::Shapes(), PassGradients)
        .AcceptsSparseGradient();
  };
  for (const char* signature : {"Identity(input: T) -> (output: T) [T: type]",
                                "IdentityN(input: T) -> (output: T) [T: list(type) >= 1]",
                                "Snapshot(input: T) -> (output: T) [T: type]"}) {
    add(signature);
  }
  // Hints for TensorFlow's compilers and debugger.
  add("GuaranteeConst(input: T) -> (output: T) [T: plain|string|variant]").Stateful().Internal();
  add("DebugGradientIdentity(input: T) -> (output: T) [T: type]").Internal();
  add("XlaOptimizationBarrier(input: T) -> (output: T) [T: list(type) >= 0]").Internal();
  add("XlaSharding(input: T) -> (output: T)"
      " [T: type, sharding: string = '', unspecified_dims: list(int) = []]")
      .Internal();
  ops.Add("EnsureShape(input: T) -> (output: T) [shape: shape, T: type]")
      .Shape(EnsuredShape)
      .Kernel(PassInputs)
      .Gradient(Saves::Shapes(), PassGradients)
      .AcceptsSparseGradient();
  ops.Add("StopGradient(input: T) -> (output: T) [T: type]")
      .Shape(LikeInputs)
      .Kernel(PassInputs)
      .NotDifferentiable();
  ops.Add("PreventGradient(input: T) -> (output: T) [T: type, message: string = '']")
      .Shape(LikeInputs)
      .Kernel(PassInputs)
      .Gradient(Saves::Shapes(), RefuseGradient)
      .AcceptsSparseGradient();
}

}  // namespace capstan
