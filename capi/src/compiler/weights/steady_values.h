#pragma once

#include <vector>

#include "graph/program.h"

namespace capstan {

// Loops and calls also take handles, but mostly to read them.
inline bool SeemsToUpdate(const Program& program, const Program::Instruction& instruction) {
  return instruction.MayWrite() && instruction.outputs.empty() && !instruction.inputs.empty() &&
         program.values[instruction.inputs[0]].dtype == DType::kResource;
}

// Which values are likely to be the same in the next run: constants, reads of variables that the
// program does not update, and what pure ops make of those. It is a guess, good only for choices.
std::vector<bool> FindSteadyValues(const Program& program);

}  // namespace capstan
