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

Outline::Outline(const Program& outer, const std::vector<int>& uses,
                 std::vector<Program::Instruction> instructions) {
  struct Seen {
    int number = -1;
    int uses = 0;
    bool is_computed = false;
  };
  std::unordered_map<int, Seen> seen;
  const auto adopt = [&](int value) {
    int& number = seen[value].number;
    if (number < 0) {
      number = static_cast<int>(inner.values.size());
      inner.values.push_back(outer.values[value]);
    }
    return number;
  };
  for (const Program::Instruction& instruction : instructions) {
    for (const int input : instruction.inputs) {
      const Program::Value& value = outer.values[input];
      const bool goes_inside = value.constant && kInteger.Contains(value.dtype);
      if (Seen& known = seen[input]; known.uses++ == 0 && !known.is_computed && !goes_inside) {
        adopt(input);
        call.inputs.push_back(input);
      }
    }
    for (const int output : instruction.outputs) seen[output].is_computed = true;
  }
  inner.num_arguments = static_cast<int>(call.inputs.size());
  for (Program::Instruction& instruction : instructions) {
    for (int& input : instruction.inputs) input = adopt(input);
    for (int& output : instruction.outputs) {
      if (uses[output] > seen[output].uses) {
        call.outputs.push_back(output);
        inner.results.push_back(adopt(output));
      }
      output = adopt(output);
    }
  }
  inner.instructions = std::move(instructions);
}

}  // namespace capstan
