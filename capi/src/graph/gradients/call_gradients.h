#pragma once

#include "autodiff/backward.h"

// The gradient rules of the ops that run functions. They apply inside traces and graphs only: run
// eagerly, those ops pass what they really run to the tapes instead.

namespace capstan {

Gradients BranchGradient(const Backward& b);  // Calls, If and Case.
Gradients LoopGradient(const Backward& b);

}  // namespace capstan
