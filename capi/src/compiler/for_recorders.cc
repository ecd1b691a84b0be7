#include "compiler/for_recorders.h"

#include "compiler/compile.h"
#include "compiler/matching/composites.h"
#include "compiler/outline.h"
#include "runtime/call.h"

namespace capstan {
namespace {

// A trace would capture a tensor that came from no op.
void SpellOutConstants(Program& program) {
  const std::vector<int> uses = CountUses(program);
  std::vector<Program::Instruction> constants;
  for (int v = 0; v < std::ssize(program.values); ++v) {
    const Tensor constant = std::exchange(program.values[v].constant, {});
    if (!constant || uses[v] == 0) continue;
    const Attrs attrs = {{"value", constant}, {"dtype", constant.dtype()}};
    constants.push_back({"Const", Prepare(OpDefOf<"Const">(), attrs), {}, {v}});
  }
  program.instructions.insert(program.instructions.begin(), constants.begin(), constants.end());
}

}  // namespace

Program ForRecorders(Program program) {
  if (!MayHaveComposites(program)) return program;
  Program rewritten = program;
  SimplifyForRecorders(rewritten);
  Prune(rewritten);
  if (!FindComposites(rewritten, Function::Audience::kRecorders)) return program;
  SpellOutConstants(rewritten);
  return rewritten;
}

}  // namespace capstan
