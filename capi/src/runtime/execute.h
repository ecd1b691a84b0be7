#pragma once

#include "runtime/frame.h"
#include "runtime/table/op_context.h"

namespace capstan {

// The one op entry: runs the op, or appends it to the frame's trace, then offers it to the tapes.
// Bit i of `donated` says that the caller will not read input i again.
Tensors Execute(const Frame& frame, Context& context, const Op& op, TensorSpan inputs,
                uint32_t donated = 0);

// The output types that the op's shape rule gives for these inputs, symbolic or not.
std::vector<TensorType> InferTypes(const Op& op, TensorSpan inputs);

// Fails, naming the node, if `tensor` is symbolic.
void RequireData(const Tensor& tensor);

}  // namespace capstan
