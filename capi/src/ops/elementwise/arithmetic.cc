#include "cpu/elementwise/elementwise.h"
#include "ops/elementwise/elementwise_op.h"
#include "runtime/variant.h"

namespace capstan {
namespace {

Gradients AddGradient(const Backward& b) {
  const auto grad = [&] { return b.grad(0); };
  return {Unbroadcast(b, 0, grad), Unbroadcast(b, 1, grad)};
}

Gradients SubGradient(const Backward& b) {
  return {Unbroadcast(b, 0, [&] { return b.grad(0); }),
          b.For(1, [&] { return -SumLike(b.grad(0), b.input_like(1)); })};
}

Gradients MulGradient(const Backward& b) {
  return {Unbroadcast(b, 0, [&] { return b.grad(0) * Conj(b.input(1)); }),
          Unbroadcast(b, 1, [&] { return b.grad(0) * Conj(b.input(0)); })};
}

Gradients MulNoNanGradient(const Backward& b) {
  return {Unbroadcast(b, 0, [&] { return Call<"MulNoNan">({b.grad(0), Conj(b.input(1))}); }),
          Unbroadcast(b, 1, [&] { return Call<"MulNoNan">({Conj(b.input(0)), b.grad(0)}); })};
}

Tensor RealPart(const Tensor& x) { return kComplex.Contains(x.dtype()) ? (x + Conj(x)) * 0.5 : x; }

// For complex operands the op is |x - y|^2, which is real.
Gradients SquaredDifferenceGradient(const Backward& b) {
  Tensor dx = RealPart(b.grad(0)) * 2 * (b.input(0) - b.input(1));
  return {Unbroadcast(b, 0, [&] { return dx; }),
          b.For(1, [&] { return -SumLike(dx, b.input_like(1)); })};
}

// A complex sign turns with the argument of x, and does not change with its magnitude.
Gradients SignGradient(const Backward& b) {
  const DType dtype = b.input_like(0).dtype();
  if (!kComplex.Contains(dtype)) return Flat(b, 0);
  const Tensor sign = Call<"Sign">({b.input(0)});
  const Tensor across = b.grad(0) - sign * RealPart(b.grad(0) * Conj(sign));
  return Call<"DivNoNan">({across, b.input(0) * Conj(sign)});
}

const Variant& VariantAt(const Tensor& tensor, int64_t i) {
  const auto* variant = dynamic_cast<const Variant*>(tensor.data<Ref<HandleTarget>>()[i].get());
  if (variant == nullptr) Fail(Code::kInvalidArgument, "a variant holds nothing that can be added");
  return *variant;
}

void AddVariants(KernelContext& c) {
  const Tensor& sum = c.Allocate(0);
  for (int64_t i = 0; i < sum.size(); ++i) {
    Ref<Variant> total = VariantAt(c.input(0), i).Add(VariantAt(c.input(1), i));
    for (int k = 2; k < c.num_inputs(); ++k) total = total->Add(VariantAt(c.input(k), i));
    sum.data<Ref<HandleTarget>>()[i] = total;
  }
}

void AddNShape(ShapeContext& c) {
  SameShapes(c);
  if (c.output_dtype(0) != DType::kVariant) return;
  TensorType type = c.input(0).type();
  for (const Tensor& input : c.inputs()) type = Join(type, input.type());
  type.shape = c.output_shape(0);
  c.SetType(0, type);
}

void AddNKernel(KernelContext& c) {
  static const KernelFn add_numbers = [](KernelContext& wide) {
    cpu::AddAll(wide.inputs(), wide.AllocateInPlace(0));
  };
  if (c.num_inputs() == 1) {
    c.SetOutput(0, c.input(0).Alias());
  } else if (c.output_dtype(0) == DType::kVariant) {
    AddVariants(c);
  } else {
    c.RunWidened(add_numbers);
  }
}

Gradients AddNGradient(const Backward& b) {
  Gradients gradients;
  gradients.resize(b.num_inputs(), b.raw_grad(0));
  return gradients;
}

}  // namespace

CAPSTAN_OP_FAMILY(Arithmetic) {
  AddElementwise(ops, "AddV2(x: T, y: T) -> (z: T) [T: numeric]")
      .Gradient(Saves::Shapes(), AddGradient);
  AddElementwise(ops, "Add(x: T, y: T) -> (z: T) [T: numeric|string]")
      .Gradient(Saves::Shapes(), AddGradient);
  AddElementwise(ops, "Sub(x: T, y: T) -> (z: T) [T: numeric]")
      .Gradient(Saves::Shapes(), SubGradient);
  AddElementwise(ops, "Mul(x: T, y: T) -> (z: T) [T: numeric]")
      .Gradient(Saves::OtherFactor(), MulGradient);
  AddElementwise(ops, "MulNoNan(x: T, y: T) -> (z: T) [T: inexact]")
      .Gradient(Saves::OtherFactor(), MulNoNanGradient);
  AddElementwise(ops, "SquaredDifference(x: T, y: T) -> (z: T) [T: numeric]")
      .Gradient(Saves::AllInputs(), SquaredDifferenceGradient);
  AddElementwise(ops, "Neg(x: T) -> (y: T) [T: inexact|signed]")
      .Gradient(Saves::Shapes(), [](const Backward& b) { return -b.grad(0); });
  AddWithDerivativeOfX(ops, "Square(x: T) -> (y: T) [T: numeric]",
                       [](const Tensor& x) { return x + x; });
  AddWithDerivativeOfX(ops, "Abs(x: T) -> (y: T) [T: real]",
                       [](const Tensor& x) { return Call<"Sign">({x}); });
  AddElementwise(ops, "Sign(x: T) -> (y: T) [T: numeric]").Gradient(Saves::Input(0), SignGradient);
  ops.Add("AddN(inputs: N*T) -> (sum: T) [N: int >= 1, T: numeric|variant]")
      .Shape(AddNShape)
      .Kernel(AddNKernel)
      .Gradient(Saves::Shapes(), AddNGradient)
      .AcceptsSparseGradient();
  ops.Add("AccumulateNV2(inputs: N*T) -> (sum: T) [N: int >= 1, T: numeric, shape: shape]")
      .Shape([](ShapeContext& c) {
        SameShapes(c);
        Check(c.output_shape(0).IsCompatibleWith(c.attr<Shape>("shape")),
              "shape is {}, but the inputs are {}", c.attr<Shape>("shape"), c.input(0));
      })
      .Kernel(AddNKernel)
      .Gradient(Saves::Shapes(), AddNGradient);
}

}  // namespace capstan
