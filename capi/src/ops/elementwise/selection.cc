// Ops whose every element is one of their inputs'.

#include "cpu/elementwise/elementwise.h"
#include "ops/elementwise/elementwise_op.h"

namespace capstan {
namespace {

// Sends the gradient to input `first` where the condition holds, and to the next one elsewhere.
Gradients Route(const Backward& b, const Tensor& condition, int first) {
  Gradients gradients;
  gradients.resize(first);
  gradients.push_back(Unbroadcast(b, first, [&] { return Where(condition, b.grad(0)); }));
  gradients.push_back(Unbroadcast(b, first + 1, [&] { return Unless(condition, b.grad(0)); }));
  return gradients;
}

// A tie goes to x.
template <OpName kPrefersX>
Gradients ExtremumGradient(const Backward& b) {
  return Route(b, Call<kPrefersX>({b.input(0), b.input(1)}), 0);
}

// The condition is a scalar, has the shape of the branches, or picks whole rows of them.
void SelectShape(ShapeContext& c) {
  std::optional<Shape> shape = c.SameShape(1, 2);
  const Shape& condition = c.shape(0);
  if (condition.rank() == 1 && shape->rank() > 1) {
    shape = Merge(*shape, condition.Concat(Shape::OfRank(shape->rank() - 1)));
  } else if (condition.rank() > 1 || (condition.rank() == 1 && shape->has_rank())) {
    shape = Merge(*shape, condition);
  }
  if (!shape) {
    Fail(Code::kInvalidArgument,
         "condition must be a scalar, or match t's shape or first dimension: condition is {}, t is "
         "{}",
         c.input(0), c.input(1));
  }
  c.SetShape(0, *shape);
}

void SelectKernel(KernelContext& c) {
  static const cpu::Loops& loops = *cpu::FindLoops("Select");
  const Tensor& output = c.AllocateInPlace(0);
  Dims dims = c.shape(0).dims();
  dims.resize(output.rank(), 1);
  const Tensor inputs[] = {c.input(0).Reshaped(dims), c.input(1), c.input(2)};
  cpu::RunLoop(loops[output.dtype()], inputs, output);
}

Gradients SelectGradient(const Backward& b) {
  const Tensor zeros = ZerosFor(b.grad(0));
  return {Gradient(), b.For(1, [&] { return Call<"Select">({b.input(0), b.grad(0), zeros}); }),
          b.For(2, [&] { return Call<"Select">({b.input(0), zeros, b.grad(0)}); })};
}

void ClipShape(ShapeContext& c) {
  c.SetShape(0, c.shape(0));
  for (const int bound : {1, 2}) {
    if (c.shape(bound).rank() > 0) c.SetShape(0, c.SameShape(0, bound));
  }
}

Gradients ClipGradient(const Backward& b) {
  // Where the bounds cross, the lower one wins.
  const Tensor low = Call<"Less">({Call<"Minimum">({b.input(0), b.input(2)}), b.input(1)});
  const Tensor high = Call<"Greater">({b.input(0), b.input(2)});
  const Tensor rest = Unless(low, b.grad(0));
  return {b.For(0, [&] { return Unless(high, rest); }),
          Unbroadcast(b, 1, [&] { return Where(low, b.grad(0)); }),
          Unbroadcast(b, 2, [&] { return Where(high, rest); })};
}

}  // namespace

CAPSTAN_OP_FAMILY(Selection) {
  AddElementwise(ops, "Maximum(x: T, y: T) -> (z: T) [T: real]")
      .Gradient(Saves::AllInputs(), ExtremumGradient<"GreaterEqual">);
  AddElementwise(ops, "Minimum(x: T, y: T) -> (z: T) [T: real]")
      .Gradient(Saves::AllInputs(), ExtremumGradient<"LessEqual">);
  AddElementwise(ops, "SelectV2(condition: bool, t: T, e: T) -> (output: T) [T: plain|string]")
      .Gradient(Saves::Shapes(), [](const Backward& b) { return Route(b, b.input(0), 1); });
  ops.Add("Select(condition: bool, t: T, e: T) -> (output: T) [T: plain|string]")
      .Shape(SelectShape)
      .Kernel(SelectKernel)
      .Gradient(Saves::Shapes(), SelectGradient);
  AddElementwise(ops,
                 "ClipByValue(t: T, clip_value_min: T, clip_value_max: T) -> (output: T) [T: real]")
      .Shape(ClipShape)
      .Gradient(Saves::AllInputs(), ClipGradient);
}

}  // namespace capstan
