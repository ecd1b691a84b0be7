#include "compiler/compile.h"

#include <algorithm>

namespace capstan {

void Prune(Program& program) {
  std::vector<bool> used(program.values.size());
  for (const int result : program.results) used[result] = true;
  std::vector<Program::Instruction> kept;
  for (size_t s = program.instructions.size(); s-- > 0;) {
    Program::Instruction& instruction = program.instructions[s];
    if (!instruction.required &&
        std::ranges::none_of(instruction.outputs, [&](int v) { return used[v]; }))
      continue;
    for (const int input : instruction.inputs) used[input] = true;
    kept.push_back(std::move(instruction));
  }
  std::ranges::reverse(kept);
  program.instructions = std::move(kept);
}

Program CompileWithoutBands(Program program) {
  ShareTransposes(program);
  FoldEpilogues(program);
  FuseChannelPasses(program);
  RememberWeightWork(program);
  FuseElementwise(program);
  HoldSmallWeights(program);
  return program;
}

Program Compile(Program program) {
  Simplify(program);
  Prune(program);
  DropNeedlessWork(program);
  BandRows(program);
  return CompileWithoutBands(std::move(program));
}

}  // namespace capstan
