#pragma once

#include "ops/op_family.h"  // IWYU pragma: export

// Ops that a few other ops define, such as the older versions of an op.

namespace capstan {

// Calls ops (runtime/call.h), and like a gradient rule cannot tell whether they run or are traced.
using CompositeBody = std::function<Tensors(const Op& op, TensorSpan inputs)>;

// The body gives the op its kernel, its outputs' shapes and its gradient, for which it is called
// again. `check`, if any, sees the inputs first, and refuses what the body's ops would let through.
OpBuilder AddComposite(OpTable& ops, std::string_view signature, const CompositeBody& body,
                       ShapeRule check = nullptr);

}  // namespace capstan
