#include "compiler/fused_loops.h"

#include <algorithm>
#include <array>

namespace capstan {
namespace {

using Rule = Fusible::Rule;

bool Broadcasts(std::string_view op) {
  constexpr std::array<std::string_view, 16> kOps = {
      "Add",          "AddV2", "Div",       "DivNoNan", "Greater",
      "GreaterEqual", "Less",  "LessEqual", "Maximum",  "Minimum",
      "Mul",          "Pow",   "RealDiv",   "SelectV2", "SquaredDifference",
      "Sub"};
  return std::ranges::count(kOps, op) > 0;
}

std::vector<cpu::TiledLoops::Stage> StagesOf(const Program& program) {
  std::vector<cpu::TiledLoops::Stage> stages;
  std::vector<int> operand_of(program.values.size());
  for (int i = 0; i < program.num_arguments; ++i) operand_of[i] = i;
  for (const Program::Instruction& instruction : program.instructions) {
    const Fusible how = *Fusible::Of(program, instruction);
    const int output = instruction.outputs[0];
    cpu::TiledLoops::Stage stage{how.loop, {}, program.values[output].dtype};
    const size_t count = how.rule == Rule::kBroadcastTo ? 1 : instruction.inputs.size();
    for (size_t i = 0; i < count; ++i) stage.operands.push_back(operand_of[instruction.inputs[i]]);
    operand_of[output] = program.num_arguments + static_cast<int>(stages.size());
    stages.push_back(std::move(stage));
  }
  for (int i = 0; i < std::ssize(program.results); ++i) {
    stages[operand_of[program.results[i]] - program.num_arguments].result = i;
  }
  return stages;
}

}  // namespace

std::optional<Fusible> Fusible::Of(const Program& program,
                                   const Program::Instruction& instruction) {
  if (!instruction.op || instruction.required || instruction.inputs.empty() ||
      instruction.outputs.size() != 1)
    return {};
  constexpr DTypeSet kDTypes = {DType::kFloat32, DType::kFloat64, DType::kBool};
  const Op& op = *instruction.op;
  if (!kDTypes.Contains(program.values[instruction.outputs[0]].dtype)) return {};
  if (op.name() == "BroadcastTo") {
    const Tensor& dims = program.values[instruction.inputs[1]].constant;
    return dims && dims.rank() == 1 ? std::optional(Fusible{Rule::kBroadcastTo}) : std::nullopt;
  }
  const bool is_bias = op.name() == "BiasAdd" && op.attr<std::string>("data_format") == "NHWC";
  const cpu::Loops* loops = cpu::FindLoops(is_bias ? "AddV2" : op.name());
  const DType dtype = program.values[instruction.inputs.back()].dtype;
  if (loops == nullptr || !kDTypes.Contains(dtype)) return {};
  const cpu::Loop& loop = (*loops)[dtype];
  if (loop.run == nullptr || loop.widened) return {};
  if (is_bias) return Fusible{Rule::kBias, loop};
  // An attr could change what the loop has to do.
  if (!std::ranges::all_of(op.def().attrs, &AttrDef::inferred)) return {};
  return Fusible{Broadcasts(op.name()) ? Rule::kBroadcast : Rule::kSameShapes, loop};
}

FusedLoops::FusedLoops(const Program& program)
    : tiles_(program.num_arguments, StagesOf(program)), one_by_one_(program) {
  for (const Program::Instruction& instruction : program.instructions) {
    Demand& demand = demands_.emplace_back(Demand{Fusible::Of(program, instruction)->rule});
    if (demand.rule == Rule::kBroadcastTo) {
      demand.target = program.values[instruction.inputs[1]].constant.ToInts();
    }
  }
}

const Shape* FusedLoops::CommonShape(TensorSpan inputs) const {
  const auto& stages = tiles_.stages();
  const Shape* whole = &demands_[0].target;
  if (demands_[0].rule != Rule::kBroadcastTo) {
    const auto extent = [&](int i) { return std::pair(inputs[i].size(), inputs[i].rank()); };
    whole = &inputs[std::ranges::max(stages[0].operands, {}, extent)].shape();
  }
  const auto is_input = [&](int i) { return i < std::ssize(inputs); };
  const auto is_whole = [&](int i) { return !is_input(i) || inputs[i].shape() == *whole; };
  const auto fits = [&](const Demand& demand, const cpu::TiledLoops::Stage& stage) {
    switch (demand.rule) {
      case Rule::kBroadcast:
        return std::ranges::any_of(stage.operands, is_whole);
      case Rule::kSameShapes:
        return std::ranges::all_of(stage.operands, is_whole);
      case Rule::kBias:
        return whole->rank() >= 2 && is_whole(stage.operands[0]) && is_input(stage.operands[1]) &&
               inputs[stage.operands[1]].shape() == Shape{(*whole)[-1]};
      case Rule::kBroadcastTo:
        return demand.target == *whole;
    }
    return false;
  };
  return std::ranges::equal(demands_, stages, fits) ? whole : nullptr;
}

Tensors FusedLoops::Run(const Frame& frame, Context& context, Tensors inputs) const {
  const Shape* whole = CommonShape(inputs);
  SmallVector<cpu::Spread, 16> spreads;
  for (size_t i = 0; whole != nullptr && i < inputs.size(); ++i) {
    const std::optional<cpu::Spread> spread = cpu::SpreadOf(inputs[i], *whole);
    if (!spread || inputs[i].size() == 0) whole = nullptr;
    spreads.push_back(spread.value_or(cpu::Spread()));
  }
  if (whole == nullptr || whole->NumElements() <= 0) {
    return one_by_one_.Run(frame, context, std::move(inputs));
  }

  return tiles_.Run(inputs, spreads, *whole);
}

}  // namespace capstan
