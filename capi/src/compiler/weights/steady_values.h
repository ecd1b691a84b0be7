#pragma once

#include <vector>

#include "graph/program.h"

namespace capstan {

// Which values are likely to be the same in the next run: constants, reads of variables that the
// program does not update, and what pure ops make of those. It is a guess, good only for choices.
std::vector<bool> FindSteadyValues(const Program& program);

}  // namespace capstan
