#include "compiler/compile.h"
#include "compiler/outline.h"
#include "compiler/products/folded_product.h"

namespace capstan {
namespace {

// The folded instruction takes the place of its last member, where all its inputs are ready.
void FoldProduct(Program& program, const Wiring& wiring, int s) {
  std::vector<Program::Instruction>& instructions = program.instructions;
  const auto& outputs = instructions[s].outputs;
  const auto is_used = [&](int output) { return wiring.IsUsed(output); };
  if (!instructions[s].op || instructions[s].required || outputs.empty() ||
      std::any_of(outputs.begin() + 1, outputs.end(), is_used)) {
    return;
  }
  const int value = outputs[0];
  const DType dtype = program.values[value].dtype;
  if (dtype != DType::kFloat32 && dtype != DType::kFloat64) return;
  std::optional<FoundProduct> found = FindMatrixProduct(program, wiring, instructions[s]);
  if (!found) found = FindConvolution(program, wiring, instructions[s]);
  if (!found) found = FindCodeProduct(wiring, instructions[s]);
  if (!found) return;
  Tail tail = Tail::After(program, wiring, value, found->column_axes);
  if (tail.members.empty() && !found->pays_alone) return;

  const int last = tail.members.empty() ? s : tail.members.back();
  Program::Instruction folded;
  folded.inputs = found->inputs;
  folded.inputs.append(tail.operands);
  folded.outputs = {instructions[last].outputs[0]};

  NameAfter(folded, {&instructions[s], 1});
  instructions[s] = {};
  std::vector<Program::Instruction> members;
  members.reserve(tail.members.size());
  for (const int member : tail.members) members.push_back(std::exchange(instructions[member], {}));
  NameAfter(folded, members);
  SmallVector<int, 4> arguments = {value};
  arguments.append(tail.operands);
  Program of_tail = Excerpt(program, std::move(members), arguments, folded.outputs);
  FuseElementwise(of_tail);
  folded.compound = New<FoldedProduct>(
      std::move(found->product),
      Excerpt(program, std::move(found->instructions), found->inputs, {&value, 1}), std::move(tail),
      std::move(of_tail));
  instructions[last] = std::move(folded);
}

}  // namespace

void FoldEpilogues(Program& program) {
  const Wiring wiring(program);
  // Of two products that are added, the later one takes the sum, so that neither is put off.
  for (int s = static_cast<int>(program.instructions.size()); s-- > 0;) {
    FoldProduct(program, wiring, s);
  }
  EraseEmptied(program);
  Prune(program);
}

}  // namespace capstan
