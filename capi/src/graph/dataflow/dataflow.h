#pragma once

#include "graph/function.h"

namespace capstan {

// The op that runs a function which has TensorFlow 1's control flow.
inline constexpr char kDataflowOp[] = "_Dataflow";

// If the function has Switch, Merge or their like: one that runs it by a kDataflowOp. Fails, naming
// a node, unless its loops nest properly.
Ref<const Function> WithDataflowWrapped(const Ref<const Function>& function);

// Runs what that op has as its `program`, passing each of its ops to the op entry.
Tensors RunDataflow(const Tensor& program, const Frame& frame, Context& context,
                    TensorSpan arguments);

}  // namespace capstan
