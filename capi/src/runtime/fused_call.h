#pragma once

#include "runtime/call.h"

// A fused op stands for a body of stock ops, and has kernels of its own (ops/fused/fused_op.h).
// Only the library can name one, and files and users' graphs get its body.

namespace capstan {

// Calls the op in the current frame, and gives the body's results. Unless the first input is
// float32, it calls the body instead.
Tensors CallFused(const OpDef& def, TensorSpan inputs, Attrs attrs);

template <OpName kName>
Tensors CallFused(const Tensors& inputs, Attrs attrs = {}) {
  static const OpDef& def = GetFusedOp(kName.text);
  return CallFused(def, inputs, std::move(attrs));
}

}  // namespace capstan
