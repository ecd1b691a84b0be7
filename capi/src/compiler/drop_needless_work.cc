#include <numeric>

#include "compiler/compile.h"
#include "compiler/wiring.h"

namespace capstan {
namespace {

// The input that the instruction gives back as it is, whatever its shape, or -1.
int UnchangedInput(const Program& program, const Program::Instruction& instruction) {
  const auto& inputs = instruction.inputs;
  const bool multiplies = Is(instruction, "Mul");
  if (multiplies && ConstantScalar(program, inputs[0]) == 1.0) return inputs[1];
  const bool scales = multiplies || Is(instruction, "RealDiv");
  return scales && ConstantScalar(program, inputs[1]) == 1.0 ? inputs[0] : -1;
}

void BypassNoOps(Program& program) {
  std::vector<int> same_as(program.values.size());
  std::iota(same_as.begin(), same_as.end(), 0);
  for (Program::Instruction& instruction : program.instructions) {
    for (int& input : instruction.inputs) input = same_as[input];
    const int unchanged = UnchangedInput(program, instruction);
    if (unchanged >= 0) same_as[instruction.outputs[0]] = unchanged;
  }
  for (int& result : program.results) result = same_as[result];
}

void ReadFactorsTransposed(const Program& program, const Wiring& wiring,
                           Program::Instruction& product) {
  for (int i = 0; i < 2; ++i) {
    const Program::Instruction* const transpose = wiring.Producer(product.inputs[i], "Transpose");
    if (transpose == nullptr || ConstantInts(program, transpose->inputs[1], 1) != Dims{1, 0}) {
      continue;
    }
    const char* const flag = i == 0 ? "transpose_a" : "transpose_b";
    const bool was_transposed = product.op->attr<bool>(AttrName(std::string_view(flag)));
    product.op = WithAttrs(*product.op, {{flag, !was_transposed}});
    product.inputs[i] = transpose->inputs[0];
  }
}

// No value is below zero after a rectifier, so padding counts only in a window that has no other.
void PoolWithoutZeros(const Program& program, const Wiring& wiring, Program::Instruction& pool) {
  const int producer = wiring.ProducerOf(pool.inputs[0]);
  if (producer < 0 || wiring.SoleReaderOf(pool.inputs[0]) < 0) return;
  const std::optional<Dims> zeros = ZerosAroundImages(program, program.instructions[producer]);
  if (!zeros) return;
  const int image = program.instructions[producer].inputs[0];
  const Shape& hint = program.values[image].shape;
  const auto& window = pool.op->attr<Dims>("ksize");
  if ((wiring.Producer(image, "Relu") == nullptr && wiring.Producer(image, "Relu6") == nullptr) ||
      window.size() != 4 || window[3] != 1 || hint.rank() != 4 || hint[1] <= 0 || hint[2] <= 0) {
    return;
  }
  for (size_t i = 0; i < zeros->size(); ++i) {
    if ((*zeros)[i] >= window[i / 2]) return;
  }
  if (Ref<const Op> padded = WithExplicitPadding(*pool.op, *zeros)) {
    pool.op = std::move(padded);
    pool.inputs[0] = image;
  }
}

bool FillsUnusedWorkspace(const Wiring& wiring, const Program::Instruction& instruction) {
  const Op& op = *instruction.op;
  return op.def().body && op.def().IndexOf("for_gradient") >= 0 && op.attr<bool>("for_gradient") &&
         !wiring.IsUsed(instruction.outputs.back());
}

}  // namespace

void DropNeedlessWork(Program& program) {
  BypassNoOps(program);
  const Wiring wiring(program);
  for (Program::Instruction& instruction : program.instructions) {
    if (Is(instruction, "MatMul")) ReadFactorsTransposed(program, wiring, instruction);
    if (Is(instruction, "MaxPool")) PoolWithoutZeros(program, wiring, instruction);
    if (instruction.op && FillsUnusedWorkspace(wiring, instruction)) {
      instruction.op = WithAttrs(*instruction.op, {{"for_gradient", false}});
    }
  }
  Prune(program);
}

}  // namespace capstan
