#include "compiler/loops/recurrences.h"

#include <algorithm>
#include <map>

#include "compiler/compile.h"
#include "compiler/loops/replacements.h"

namespace capstan {

bool MayHaveRecurrences(const Program& program) {
  return std::ranges::any_of(program.instructions, [&](const Program::Instruction& instruction) {
    return loops::MayStepThroughSequence(program, instruction);
  });
}

bool FindRecurrences(Program& program, Function::Audience audience) {
  if (!MayHaveRecurrences(program)) return false;
  const loops::Surroundings outer(program);
  std::map<size_t, loops::Instructions> replacements;
  for (size_t place = 0; place < program.instructions.size(); ++place) {
    if (!loops::MayStepThroughSequence(program, program.instructions[place])) continue;
    const auto loop = loops::CountedLoop::Of(outer, program.instructions[place]);
    if (loop == nullptr) continue;
    loops::BeforeLoop before(program, *loop);
    if (!FuseCell(*loop, before) && !HoistProducts(*loop, before)) continue;
    if (audience == Function::Audience::kNone) KeepLoopForLargeInputs(*loop, before);
    for (const int absorbed : before.absorbed) replacements[absorbed] = {};
    replacements[place] = std::move(before.instructions);
  }
  if (replacements.empty()) return false;

  loops::Instructions old = std::exchange(program.instructions, {});
  for (size_t place = 0; place < old.size(); ++place) {
    if (const auto found = replacements.find(place); found != replacements.end()) {
      std::ranges::move(found->second, std::back_inserter(program.instructions));
    } else {
      program.instructions.push_back(std::move(old[place]));
    }
  }
  Prune(program);
  return true;
}

}  // namespace capstan
