#include "compiler/compile.h"

#include <algorithm>

#include "compiler/matching/composites.h"

namespace capstan {

void Prune(Program& program) {
  std::vector<bool> used(program.values.size());
  for (const int result : program.results) used[result] = true;
  std::vector<bool> kept(program.instructions.size());
  for (size_t s = kept.size(); s-- > 0;) {
    const Program::Instruction& instruction = program.instructions[s];
    if (!instruction.required &&
        std::ranges::none_of(instruction.outputs, [&](int v) { return used[v]; }))
      continue;
    for (const int input : instruction.inputs) used[input] = true;
    kept[s] = true;
  }
  const Program::Instruction* const first = program.instructions.data();
  std::erase_if(program.instructions, [&](const Program::Instruction& instruction) {
    return !kept[&instruction - first];
  });
}

Program CompileWithoutBands(Program program) {
  ShareTransposes(program);
  FoldEpilogues(program);
  ChainConvolutions(program);
  FuseChannelPasses(program);
  RememberWeightWork(program);
  FuseElementwise(program);
  HoldSmallWeights(program);
  return program;
}

Program Compile(Program program) {
  Simplify(program);
  Prune(program);
  FindComposites(program, Function::Audience::kNone);
  DropNeedlessWork(program);
  BandRows(program);
  return CompileWithoutBands(std::move(program));
}

}  // namespace capstan
