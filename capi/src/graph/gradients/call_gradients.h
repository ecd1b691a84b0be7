#pragma once

#include "autodiff/backward.h"
#include "graph/function.h"

// The gradient rules of the ops that run functions. They apply inside traces and graphs only: run
// eagerly, those ops pass what they really run to the tapes instead.

namespace capstan {

// Inlines a function in the frame's trace, as Function::Run does or with ops that mean the same.
using Inliner = Tensors (*)(const Function&, const Frame&, Context&, Tensors arguments);

Gradients BranchGradient(const Backward& b, Inliner inliner);  // Calls, If and Case.
Gradients LoopGradient(const Backward& b, Inliner inliner);

}  // namespace capstan
