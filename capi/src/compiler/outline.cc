#include "compiler/outline.h"

#include <unordered_map>

namespace capstan {

std::vector<int> CountUses(const Program& program) {
  std::vector<int> uses(program.values.size());
  for (const Program::Instruction& instruction : program.instructions) {
    for (const int input : instruction.inputs) ++uses[input];
  }
  for (const int result : program.results) ++uses[result];
  return uses;
}

void NameAfter(Program::Instruction& compound, std::span<const Program::Instruction> members) {
  constexpr size_t kLongName = 40;
  std::string& name = compound.name;
  for (const Program::Instruction& member : members) {
    if (name.ends_with("...")) return;
    if (name.empty()) {
      compound.origin = member.origin;
    } else {
      name += '+';
    }
    name += name.size() > kLongName ? "..." : member.op ? member.op->name() : member.name;
  }
}

Outline::Outline(const Program& outer, const std::vector<int>& uses,
                 std::vector<Program::Instruction> instructions) {
  struct Seen {
    int uses = 0;
    bool is_computed = false;
  };
  std::unordered_map<int, Seen> seen;
  for (const Program::Instruction& instruction : instructions) {
    for (const int input : instruction.inputs) {
      const Program::Value& value = outer.values[input];
      const bool goes_inside = value.constant && kInteger.Contains(value.dtype);
      if (Seen& known = seen[input]; known.uses++ == 0 && !known.is_computed && !goes_inside) {
        call.inputs.push_back(input);
      }
    }
    for (const int output : instruction.outputs) seen[output].is_computed = true;
  }
  for (const Program::Instruction& instruction : instructions) {
    for (const int output : instruction.outputs) {
      if (uses[output] > seen[output].uses) call.outputs.push_back(output);
    }
  }
  NameAfter(call, instructions);
  inner = Excerpt(outer, std::move(instructions), call.inputs, call.outputs);
}

Program Excerpt(const Program& outer, std::vector<Program::Instruction> instructions,
                std::span<const int> arguments, std::span<const int> results) {
  Program inner;
  std::unordered_map<int, int> numbers;
  for (const int argument : arguments) {
    numbers.try_emplace(argument, inner.num_arguments++);
    inner.values.push_back(outer.values[argument]);
  }
  const auto adopt = [&](int value) {
    const auto [found, is_new] = numbers.try_emplace(value, inner.values.size());
    if (is_new) inner.values.push_back(outer.values[value]);
    return found->second;
  };
  for (Program::Instruction& instruction : instructions) {
    for (int& input : instruction.inputs) input = adopt(input);
    for (int& output : instruction.outputs) output = adopt(output);
  }
  for (const int result : results) inner.results.push_back(adopt(result));
  inner.instructions = std::move(instructions);
  return inner;
}

}  // namespace capstan
