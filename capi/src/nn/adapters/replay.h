#pragma once

#include "runtime/adapter.h"

// A loaded function cannot be traced again from its source, so its instructions stand in for that.

namespace capstan::nn {

// Whether a function with these inputs reads a weight whose adapter it was not traced with.
bool LacksAdapters(TensorSpan inputs);

// Does what a call, branch or loop op does, with each op inside it called as the host would.
Tensors ReplayCall(const Frame& frame, Context& context, const Op& op, TensorSpan inputs);

}  // namespace capstan::nn
