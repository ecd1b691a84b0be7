#include "compiler/loops/recurrences.h"

#include <algorithm>
#include <map>

#include "compiler/compile.h"
#include "compiler/loops/replacements.h"
#include "graph/calls.h"

namespace capstan {
namespace {

bool IsLoop(const Program::Instruction& instruction) {
  return instruction.op && CallKindOf(*instruction.op) == CallKind::kWhile;
}

}  // namespace

bool MayHaveRecurrences(const Program& program) {
  const auto lists_rows = [](const Program::Instruction& instruction) {
    return Is(instruction, "TensorListFromTensor");
  };
  return std::ranges::any_of(program.instructions, lists_rows) &&
         std::ranges::any_of(program.instructions, IsLoop);
}

bool FindRecurrences(Program& program) {
  if (!MayHaveRecurrences(program)) return false;
  const loops::Surroundings outer(program);
  std::map<size_t, loops::Instructions> replacements;
  for (size_t place = 0; place < program.instructions.size(); ++place) {
    if (!IsLoop(program.instructions[place])) continue;
    const auto loop = loops::CountedLoop::Of(outer, program.instructions[place]);
    if (loop == nullptr) continue;
    loops::BeforeLoop before(program, *loop);
    if (!FuseCell(*loop, before) && !HoistProducts(*loop, before)) continue;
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
