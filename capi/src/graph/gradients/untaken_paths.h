#pragma once

#include "graph/dependencies.h"

namespace capstan {

// The tapes see only what ran. So that they give what a graph would, this ties `result` to the
// arguments that it could have used, had another branch or more trips been taken: every derivative
// by one of those is at least zeros.
Tensor WithUntakenPaths(const Frame& frame, const Tensor& result, TensorSpan arguments,
                        const IndexSet& possible, const IndexSet& used);

}  // namespace capstan
