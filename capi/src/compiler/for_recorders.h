#pragma once

#include "graph/program.h"

namespace capstan {

// The one rewrite that comes before differentiation: a function's program with fused ops in the
// place of its composites, so that their gradients are fused too. Tapes and traces may see it.
Program ForRecorders(Program program);

}  // namespace capstan
