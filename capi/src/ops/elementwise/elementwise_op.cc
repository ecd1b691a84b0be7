#include "ops/elementwise/elementwise_op.h"

#include "cpu/elementwise/elementwise.h"

namespace capstan {
namespace {

// Merges into output 0 the shapes of the inputs that `counts` accepts.
void MergeInputs(ShapeContext& c, bool (*counts)(const Shape&)) {
  int first = -1;
  for (int i = 0; i < c.num_inputs(); ++i) {
    if (!counts(c.shape(i))) continue;
    if (first < 0) {
      first = i;
      c.SetShape(0, c.shape(i));
    } else if (c.shape(i) != c.output_shape(0)) {
      const std::optional<Shape> merged = Merge(c.output_shape(0), c.shape(i));
      if (!merged) {
        Fail(Code::kInvalidArgument, "shapes differ: {} is {}, {} is {}", c.input_name(first),
             c.input(first), c.input_name(i), c.input(i));
      }
      c.SetShape(0, *merged);
    }
  }
}

}  // namespace

KernelFn LoopKernel(std::string_view op) {
  const cpu::Loops* loops = cpu::FindLoops(op);
  if (loops == nullptr) Fail(Code::kInternal, "{} has no loops", op);
  return [loops](KernelContext& c) {
    const DType dtype = c.inputs().back().dtype();
    const cpu::Loop& loop = (*loops)[dtype];
    if (loop.run == nullptr) Fail(Code::kUnimplemented, "no kernel for {}", dtype);
    cpu::RunLoop(loop, c.inputs(), c.AllocateInPlace(0));
  };
}

OpBuilder AddElementwise(OpTable& ops, std::string_view signature) {
  OpBuilder op = ops.Add(signature);
  return op.Shape(BroadcastInputs).Kernel(LoopKernel(ops.defs().back()->name));
}

void SameShapes(ShapeContext& c) {
  MergeInputs(c, [](const Shape&) { return true; });
}

void SameShapesOrScalars(ShapeContext& c) {
  const auto is_scalar = [](const Tensor& input) { return input.shape().IsScalar(); };
  if (std::ranges::all_of(c.inputs(), is_scalar)) c.SetShape(0, Shape());
  MergeInputs(c, [](const Shape& shape) { return shape.rank() > 0; });
}

void AddWithDerivativeOfX(OpTable& ops, std::string_view signature, Derivative derivative) {
  AddElementwise(ops, signature).Gradient(Saves::Input(0), [derivative](const Backward& b) {
    return b.grad(0) * Conj(derivative(b.input(0)));
  });
}

void AddWithInverseDerivative(OpTable& ops, std::string_view signature, Derivative inverse) {
  AddElementwise(ops, signature).Gradient(Saves::Input(0), [inverse](const Backward& b) {
    return b.grad(0) / Conj(inverse(b.input(0)));
  });
}

void AddWithGradOp(OpTable& ops, std::string_view name, std::string_view dtypes,
                   Derivative slope_derivative) {
  OpBuilder grad_op =
      AddElementwise(ops, fmt::format("{}Grad(y: T, dy: T) -> (z: T) [T: {}]", name, dtypes));
  const OpDef* grad_def = ops.defs().back();
  grad_op.Shape(SameShapes)
      .Gradient(Saves::AllInputs(), [grad_def, slope_derivative](const Backward& b) -> Gradients {
        const Tensor& y = b.input(0);
        return {b.For(0, [&] { return Conj(b.grad(0) * slope_derivative(y)) * b.input(1); }),
                b.For(1, [&] { return CallFirst(*grad_def, Tensors{Conj(y), b.grad(0)}, {}); })};
      });
  AddElementwise(ops, fmt::format("{}(x: T) -> (y: T) [T: {}]", name, dtypes))
      .Gradient(Saves::Output(0), [grad_def](const Backward& b) {
        return CallFirst(*grad_def, Tensors{b.output(0), b.grad(0)}, {});
      });
}

}  // namespace capstan
