#pragma once

#include "ops/op_family.h"  // IWYU pragma: export

// Ops that a few other ops define, such as the older versions of an op.

namespace capstan {

// The body gives the op its kernel, its outputs' shapes and its gradient, for which it is called
// again. `check`, if any, sees the inputs first, and refuses what the body's ops would let through.
OpBuilder AddComposite(OpTable& ops, std::string_view signature, const CompositeBody& body,
                       ShapeRule check = nullptr);

// A kernel and a gradient rule, from a body.
void RunBody(KernelContext& c, const CompositeBody& body);
Gradients DifferentiateBody(const Backward& b, const CompositeBody& body);
// The gradients of the inputs that `needs` names, from those of the outputs, some of them absent.
Gradients PullBack(const Op& op, const CompositeBody& body, TensorSpan inputs,
                   const std::function<bool(int)>& needs, TensorSpan grads);

}  // namespace capstan
