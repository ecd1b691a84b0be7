#pragma once

#include "graph/function.h"

namespace capstan {

// Replaces the While loops that run an LSTM or a GRU with fused ops, takes the products of the
// steps' inputs out of other loops, and says whether it did either. It is part of FindComposites.
bool FindRecurrences(Program& program, Function::Audience audience);
// False if there is surely nothing to find.
bool MayHaveRecurrences(const Program& program);

}  // namespace capstan
