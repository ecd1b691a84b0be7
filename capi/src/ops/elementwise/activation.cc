#include "cpu/elementwise/elementwise.h"
#include "ops/elementwise/elementwise_op.h"

namespace capstan {
namespace {

// The gradient of an activation, by its Grad op, from the saved output or input.
template <OpName kGradOp>
Gradients FromOutput(const Backward& b) {
  return Call<kGradOp>({b.grad(0), b.output(0)});
}
template <OpName kGradOp>
Gradients FromInput(const Backward& b) {
  return Call<kGradOp>({b.grad(0), b.input(0)}, AttrsOf(b.op()));
}

// A Grad op is linear in its first input.
Gradient OfIncomingGradient(const Backward& b) {
  return b.For(
      0, [&] { return CallFirst(b.op().def(), Tensors{b.grad(0), b.input(1)}, AttrsOf(b.op())); });
}

Gradients PiecewiseLinearGradGradient(const Backward& b) {
  return {OfIncomingGradient(b), Flat(b, 1)};
}

// Below zero, the slope of Elu and Selu is their output plus a constant.
Gradients ExponentialGradGradient(const Backward& b) {
  const Tensor& y = b.input(1);
  return {OfIncomingGradient(b), b.For(1, [&] {
            return Where(Call<"Less">({y, ScalarLike(0, y)}), b.grad(0) * b.input(0));
          })};
}

Gradients SoftplusGradGradient(const Backward& b) {
  const Tensor& x = b.input(1);
  return {OfIncomingGradient(b), b.For(1, [&] {
            return b.grad(0) * b.input(0) * Call<"Sigmoid">({x}) * Call<"Sigmoid">({-x});
          })};
}

Gradients SoftsignGradGradient(const Backward& b) {
  const Tensor& x = b.input(1);
  return {OfIncomingGradient(b), b.For(1, [&] {
            return b.grad(0) * b.output(0) * Call<"Sign">({x}) * -2 / (Call<"Abs">({x}) + 1);
          })};
}

// The loop takes alpha as a last, scalar input.
KernelFn LeakyKernel(std::string_view op) {
  return [loops = cpu::FindLoops(op)](KernelContext& c) {
    const DType dtype = c.output_dtype(0);
    const Tensor& output = c.AllocateInPlace(0);
    Tensors inputs(c.inputs().begin(), c.inputs().end());
    inputs.push_back(Converted(Tensor::Of(c.attr<float>("alpha")), dtype));
    cpu::RunLoop((*loops)[dtype], inputs, output);
  };
}

OpBuilder AddGradOp(OpTable& ops, std::string_view signature) {
  return AddElementwise(ops, signature).Shape(SameShapes);
}

}  // namespace

CAPSTAN_OP_FAMILY(Activation) {
  AddWithGradOp(ops, "Sigmoid", "inexact", [](const Tensor& y) { return 1 - y * 2; });

  AddElementwise(ops, "Relu(features: T) -> (activations: T) [T: real]")
      .Gradient(Saves::Output(0), FromOutput<"ReluGrad">);
  AddGradOp(ops, "ReluGrad(gradients: T, features: T) -> (backprops: T) [T: real]")
      .Gradient(Saves::Input(1), PiecewiseLinearGradGradient);
  AddElementwise(ops, "Relu6(features: T) -> (activations: T) [T: real]")
      .Gradient(Saves::Output(0), FromOutput<"Relu6Grad">);
  AddGradOp(ops, "Relu6Grad(gradients: T, features: T) -> (backprops: T) [T: real]")
      .Gradient(Saves::Input(1), PiecewiseLinearGradGradient);
  ops.Add("LeakyRelu(features: T) -> (activations: T) [alpha: float = 0.2, T: floating = float32]")
      .Shape(SameAsInput)
      .Kernel(LeakyKernel("LeakyRelu"))
      .Gradient(Saves::Input(0), FromInput<"LeakyReluGrad">);
  ops.Add(
         "LeakyReluGrad(gradients: T, features: T) -> (backprops: T) "
         "[alpha: float = 0.2, T: floating = float32]")
      .Shape(SameShapes)
      .Kernel(LeakyKernel("LeakyReluGrad"))
      .Gradient(Saves::Input(1), PiecewiseLinearGradGradient);

  AddElementwise(ops, "Elu(features: T) -> (activations: T) [T: floating]")
      .Gradient(Saves::Output(0), FromOutput<"EluGrad">);
  AddGradOp(ops, "EluGrad(gradients: T, outputs: T) -> (backprops: T) [T: floating]")
      .Gradient(Saves::AllInputs(), ExponentialGradGradient);
  AddElementwise(ops, "Selu(features: T) -> (activations: T) [T: floating]")
      .Gradient(Saves::Output(0), FromOutput<"SeluGrad">);
  AddGradOp(ops, "SeluGrad(gradients: T, outputs: T) -> (backprops: T) [T: floating]")
      .Gradient(Saves::AllInputs(), ExponentialGradGradient);

  AddElementwise(ops, "Softplus(features: T) -> (activations: T) [T: floating]")
      .Gradient(Saves::Input(0), FromInput<"SoftplusGrad">);
  AddGradOp(ops, "SoftplusGrad(gradients: T, features: T) -> (backprops: T) [T: floating]")
      .Gradient(Saves::AllInputs(), SoftplusGradGradient);
  AddElementwise(ops, "Softsign(features: T) -> (activations: T) [T: floating]")
      .Gradient(Saves::Input(0), FromInput<"SoftsignGrad">);
  AddGradOp(ops, "SoftsignGrad(gradients: T, features: T) -> (backprops: T) [T: floating]")
      .Gradient(Saves::Input(1) | Saves::Output(0), SoftsignGradGradient);
}

}  // namespace capstan
