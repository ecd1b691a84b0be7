#include <algorithm>
#include <unordered_map>

#include "compiler/matching/rule.h"
#include "graph/plan.h"
#include "runtime/adapter.h"
#include "runtime/execute.h"

namespace capstan::matching {
namespace {

class GuardedShortcut final : public Program::Compound {
 public:
  GuardedShortcut(Shortcut shortcut, Operands::Places places, Program matched)
      : shortcut_(std::move(shortcut)), places_(std::move(places)), matched_(std::move(matched)) {}

  Tensors Run(const Frame& frame, Context& context, Tensors inputs) const override {
    if (Tensor output = TryShortcut(frame, inputs)) return {std::move(output)};
    return matched_.Run(frame, context, std::move(inputs));
  }

 private:
  Tensor TryShortcut(const Frame& frame, TensorSpan inputs) const {
    const FrameScope scope(frame);
    const WithoutAdapters as_instructions_are;
    return shortcut_(Operands(places_, inputs));
  }

  Shortcut shortcut_;
  Operands::Places places_;
  Plan matched_;
};

}  // namespace

Tensor Operands::operator[](const Pattern& leaf) const {
  for (const auto& [node, place] : places_) {
    if (node == &leaf.node()) return inputs_[place];
  }
  return {};
}

Rewrite::Rewrite(Match match, Program& program, int root)
    : Match(std::move(match)), program_(program), root_(root) {}

int Rewrite::Constant(Tensor value) {
  const int number = program_.AddValue(value);
  value.MarkAsWeight();
  program_.values[number].constant = std::move(value);
  return number;
}

int Rewrite::Emit(Ref<const Op> op, SmallVector<int, 4> inputs) {
  Tensors hints;
  for (const int input : inputs) {
    const Program::Value& value = program_.values.at(input);
    hints.push_back(value.constant ? value.constant
                                   : Tensor::Symbolic({value.dtype, value.shape}, New<Symbol>()));
  }
  Program::Instruction instruction{"", std::move(op), std::move(inputs), {}};
  instruction.origin = program_.values[root_].origin;
  for (const TensorType& type : InferTypes(*instruction.op, hints)) {
    instruction.outputs.push_back(static_cast<int>(program_.values.size()));
    program_.values.push_back({type.shape, type.dtype});
  }
  return emitted_.emplace_back(std::move(instruction)).outputs[0];
}

int Rewrite::Emit(Ref<const Program::Compound> compound, SmallVector<int, 4> inputs) {
  const int output = static_cast<int>(program_.values.size());
  program_.values.push_back(Program::Value(program_.values[root_]));
  emitted_.push_back({"", nullptr, std::move(inputs), {output}, false, std::move(compound)});
  return output;
}

int Rewrite::Guarded(Shortcut shortcut) {
  SmallVector<int, 4> leaves;
  Program matched = Matched(leaves);
  Operands::Places places;
  for (const Binding& binding : bindings()) {
    const auto* leaf = std::ranges::find(leaves, binding.value);
    if (leaf != leaves.end())
      places.emplace_back(binding.node, static_cast<int>(leaf - leaves.begin()));
  }
  return Emit(New<GuardedShortcut>(std::move(shortcut), std::move(places), std::move(matched)),
              std::move(leaves));
}

Program Rewrite::Matched(SmallVector<int, 4>& leaves) const {
  Program inner;
  std::unordered_map<int, int> numbers;
  const auto adopt = [&](int value) {
    numbers[value] = static_cast<int>(inner.values.size());
    inner.values.push_back({program_.values[value].shape, program_.values[value].dtype});
    return numbers[value];
  };
  leaves.clear();
  for (const Binding& binding : bindings()) {
    if (binding.node->kind != Pattern::Node::Kind::kLeaf || numbers.contains(binding.value))
      continue;
    adopt(binding.value);
    leaves.push_back(binding.value);
  }
  inner.num_arguments = static_cast<int>(leaves.size());
  for (const int place : Instructions()) {
    Program::Instruction& copy = inner.instructions.emplace_back(program_.instructions[place]);
    for (int& input : copy.inputs) input = numbers.at(input);
    for (int& output : copy.outputs) output = adopt(output);
  }
  inner.results = {numbers.at(root_)};
  return inner;
}

}  // namespace capstan::matching
