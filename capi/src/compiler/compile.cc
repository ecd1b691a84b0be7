#include "compiler/compile.h"

#include <algorithm>
#include <atomic>
#include <cstdlib>

namespace capstan {
namespace {

Optimization FromEnvironment() {
  const char* text = std::getenv("CAPSTAN_OPTIMIZE");
  const std::string_view choice = text != nullptr ? text : "";
  if (choice == "never") return Optimization::kNever;
  if (choice == "always") return Optimization::kAlways;
  Check(choice.empty(), "CAPSTAN_OPTIMIZE must be 'never' or 'always', got '{}'", choice);
  return Optimization::kWhenReused;
}

std::atomic<Optimization>& Setting() {
  static std::atomic<Optimization> setting = FromEnvironment();
  return setting;
}

}  // namespace

Optimization GetOptimization() { return Setting().load(std::memory_order_relaxed); }

void SetOptimization(Optimization when) { Setting() = when; }

void Prune(Program& program) {
  std::vector<bool> used(program.values.size());
  for (const int result : program.results) used[result] = true;
  std::vector<Program::Step> kept;
  for (size_t s = program.steps.size(); s-- > 0;) {
    Program::Step& step = program.steps[s];
    if (!step.required && std::ranges::none_of(step.outputs, [&](int v) { return used[v]; }))
      continue;
    for (const int input : step.inputs) used[input] = true;
    kept.push_back(std::move(step));
  }
  std::ranges::reverse(kept);
  program.steps = std::move(kept);
}

Program OptimizedWithoutBands(Program program) {
  ShareTransposes(program);
  FoldEpilogues(program);
  FuseElementwise(program);
  return program;
}

Program Optimized(Program program) {
  Simplify(program);
  Prune(program);
  BandRows(program);
  return OptimizedWithoutBands(std::move(program));
}

}  // namespace capstan
