#pragma once

#include "runtime/table/op_context.h"
#include "runtime/variable.h"

// What the ops on variables share.

namespace capstan {

// For shape rules: the shape of the variable at input i, which must hold `dtype`. It is unknown for
// a concrete handle, whose value only a kernel that holds the lock can rely on.
Shape HeldShape(const ShapeContext& c, int i, DType dtype);

// Fails unless a variable's `value` has the dtype that the op works on.
void RequireHeldDType(const Tensor& value, DType dtype);

// A snapshot of the variable at input i, which must hold `dtype`.
Tensor ReadHeld(const KernelContext& c, int i, DType dtype);

}  // namespace capstan
