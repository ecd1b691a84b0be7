#include "compiler/weights/steady_values.h"

#include <algorithm>

#include "compiler/wiring.h"

namespace capstan {

std::vector<bool> FindSteadyValues(const Program& program) {
  std::vector<bool> is_updated(program.values.size());
  for (const Program::Instruction& instruction : program.instructions) {
    if (!SeemsToUpdate(program, instruction)) continue;
    for (const int input : instruction.inputs) is_updated[input] = true;
  }
  std::vector<bool> is_steady(program.values.size());
  for (size_t v = 0; v < program.values.size(); ++v) {
    is_steady[v] = program.values[v].constant && kPlain.Contains(program.values[v].dtype);
  }
  for (const Program::Instruction& instruction : program.instructions) {
    if (!instruction.op || instruction.MayWrite()) continue;
    const bool repeats =
        Is(instruction, "ReadVariableOp")
            ? !is_updated[instruction.inputs[0]]
            : std::ranges::all_of(instruction.inputs, [&](int v) { return is_steady[v]; });
    for (const int output : instruction.outputs) {
      is_steady[output] = repeats && kPlain.Contains(program.values[output].dtype);
    }
  }
  return is_steady;
}

}  // namespace capstan
