#include <unordered_map>

#include "compiler/compile.h"
#include "compiler/weights/steady_values.h"
#include "runtime/call.h"

namespace capstan {
namespace {

constexpr int kFewestUses = 4;
// With more rows than this, the product hides the cost of transposing.
constexpr int64_t kMostRows = 256;

// A single row or column is left alone: it is summed in another order, and needs no transposing.
bool TransposesItsFactor(const Program& program, const Program::Instruction& instruction) {
  if (!instruction.op || instruction.op->name() != "MatMul" ||
      !instruction.op->attr<bool>("transpose_b"))
    return false;
  const Shape& product = program.values[instruction.outputs[0]].shape;
  return product.rank() == 2 && product[0] > 1 && product[0] <= kMostRows && product[1] > 1;
}

// Appends the instruction, and returns its output.
int AddTranspose(Program& program, int matrix, const std::string& name) {
  const Tensor order = Tensor::OfInts({1, 0});
  const int permutation = program.AddValue(order);
  program.values[permutation].constant = order;
  program.values.push_back({Shape::OfRank(2), program.values[matrix].dtype});
  const int output = permutation + 1;
  program.instructions.push_back({name, Prepare("Transpose", {}), {matrix, permutation}, {output}});
  return output;
}

}  // namespace

void ShareTransposes(Program& program) {
  std::unordered_map<int, int> uses;
  for (const Program::Instruction& instruction : program.instructions) {
    if (TransposesItsFactor(program, instruction)) ++uses[instruction.inputs[1]];
  }
  if (uses.empty()) return;
  // The products keep a packed copy of these, which serves all of them.
  const std::vector<bool> is_steady = FindSteadyValues(program);
  std::erase_if(uses, [&](const auto& entry) { return is_steady[entry.first]; });
  std::unordered_map<int, int> transposed;
  for (Program::Instruction& instruction : std::exchange(program.instructions, {})) {
    if (TransposesItsFactor(program, instruction) && uses[instruction.inputs[1]] >= kFewestUses) {
      const auto [found, is_new] = transposed.try_emplace(instruction.inputs[1]);
      if (is_new) found->second = AddTranspose(program, instruction.inputs[1], instruction.name);
      instruction.inputs[1] = found->second;
      instruction.op =
          Prepare("MatMul", {{"transpose_a", instruction.op->attr<bool>("transpose_a")}});
    }
    program.instructions.push_back(std::move(instruction));
  }
}

}  // namespace capstan
