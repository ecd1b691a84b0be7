#pragma once

#include "graph/function.h"

namespace capstan {

// Puts fused ops in the place of the chains that exporters and users write for them, and says
// whether it found any. The program must have been simplified and pruned. For recorders, the result
// has the same gradients, so tapes and traces may see it.
bool FindComposites(Program& program, Function::Audience audience);
// False if there is surely nothing to find, in a program that need not have been simplified.
bool MayHaveComposites(const Program& program);

}  // namespace capstan
