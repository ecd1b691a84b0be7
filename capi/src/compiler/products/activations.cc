#include <algorithm>
#include <set>

#include "compiler/fused_loops.h"
#include "compiler/products/tail.h"
#include "runtime/table/op_context.h"

namespace capstan {
namespace {

using ActivationStage = cpu::Activation::Stage;

// Nothing unless it reads only `values` and constant scalars.
std::optional<ActivationStage> StageOf(const Program& program,
                                       const Program::Instruction& instruction,
                                       const std::vector<int>& values) {
  const DType dtype = program.values[values[0]].dtype;
  const bool is_leaky = Is(instruction, "LeakyRelu") && !instruction.required;
  const std::optional<Fusible> how =
      is_leaky ? Fusible{Fusible::Rule::kSameShapes, (*cpu::FindLoops("LeakyRelu"))[dtype]}
               : Fusible::Of(program, instruction);
  if (!how || how->rule == Fusible::Rule::kBias || how->rule == Fusible::Rule::kBroadcastTo) {
    return {};
  }
  const DType result = program.values[instruction.outputs[0]].dtype;
  if (result != dtype && result != DType::kBool) return {};
  ActivationStage stage{how->loop.run, {}};
  for (const int input : instruction.inputs) {
    const auto found = std::ranges::find(values, input);
    const bool takes_scalar = how->rule == Fusible::Rule::kBroadcast ||
                              (Is(instruction, "ClipByValue") && !stage.operands.empty());
    if (found != values.end()) {
      stage.operands.push_back({static_cast<int>(found - values.begin())});
    } else if (takes_scalar && ConstantScalar(program, input)) {
      stage.operands.push_back({0, program.values[input].constant});
    } else {
      return {};
    }
  }
  if (is_leaky) {
    stage.operands.push_back(
        {0, Converted(Tensor::Of(instruction.op->attr<float>("alpha")), dtype)});
  }
  return stage;
}

}  // namespace

std::unique_ptr<const cpu::Activation> FindActivation(const Program& program, const Wiring& wiring,
                                                      int value, std::vector<int>& members) {
  const DType dtype = program.values[value].dtype;
  std::vector<int> values = {value};
  std::vector<int> taken;
  std::vector<ActivationStage> stages;
  std::set<int> waiting;  // The readers of the values, that are not taken.
  size_t complete = 0;
  while (stages.size() < cpu::Activation::kMostStages && !wiring.IsResult(values.back())) {
    const std::span<const int> readers = wiring.ReadersOf(values.back());
    waiting.insert(readers.begin(), readers.end());
    if (waiting.empty()) break;
    const int s = waiting.extract(waiting.begin()).value();
    std::optional<ActivationStage> stage = StageOf(program, program.instructions[s], values);
    if (!stage) break;
    stages.push_back(std::move(*stage));
    taken.push_back(s);
    values.push_back(program.instructions[s].outputs[0]);
    if (waiting.empty() && program.values[values.back()].dtype == dtype) complete = stages.size();
  }
  if (complete == 0) return nullptr;
  stages.resize(complete);
  taken.resize(complete);
  members.insert(members.end(), taken.begin(), taken.end());
  return std::make_unique<cpu::Activation>(dtype, std::move(stages));
}

}  // namespace capstan
