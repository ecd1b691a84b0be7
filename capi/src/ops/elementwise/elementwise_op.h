#pragma once

// What the files of elementwise ops share.

#include "ops/op_family.h"  // IWYU pragma: export

namespace capstan {

// The kernel that runs the loops which cpu::FindLoops has for `op`.
KernelFn LoopKernel(std::string_view op);

// Adds an op whose inputs broadcast, and whose kernel is the loop of its name.
OpBuilder AddElementwise(OpTable& ops, std::string_view signature);

// The shape rule of ops whose inputs must all have one shape.
void SameShapes(ShapeContext& c);
// The same, but any input may be a scalar.
void SameShapesOrScalars(ShapeContext& c);

// Adds a function y(x), with the gradient that follows from its derivative. For complex x the
// function must be holomorphic.
using Derivative = Tensor (*)(const Tensor&);
void AddWithDerivativeOfX(OpTable& ops, std::string_view signature, Derivative derivative);
// The same, given 1 over the derivative.
void AddWithInverseDerivative(OpTable& ops, std::string_view signature, Derivative inverse);

// Adds Name(x) -> y and NameGrad(y, dy), which is dy times the conjugate of a slope that depends on
// y alone. `slope_derivative` differentiates that slope by y.
void AddWithGradOp(OpTable& ops, std::string_view name, std::string_view dtypes,
                   Derivative slope_derivative);

// Input i's gradient, from one of the output's shape that `compute` gives only if it is needed.
template <typename Compute>
Gradient Unbroadcast(const Backward& b, int i, const Compute& compute) {
  return b.For(i, [&] { return SumLike(compute(), b.input_like(i)); });
}

// Input i's gradient where the op is constant in it between jumps.
inline Gradient Flat(const Backward& b, int i) {
  return b.For(i, [&] { return ZerosFor(b.input_like(i)); });
}

inline Tensor Square(const Tensor& x) { return Call<"Square">({x}); }
// `x` where the condition holds, or where it does not, and zero elsewhere.
inline Tensor Where(const Tensor& condition, const Tensor& x) {
  return Select(condition, x, ScalarLike(0, x));
}
inline Tensor Unless(const Tensor& condition, const Tensor& x) {
  return Select(condition, ScalarLike(0, x), x);
}

}  // namespace capstan
