#include <algorithm>
#include <unordered_set>

#include "compiler/compile.h"
#include "compiler/loops/replacements.h"
#include "compiler/outline.h"

namespace capstan::loops {
namespace {

// Beyond this, the steps are so many or so wide that their products gain little from being one.
constexpr double kMostHoistedBytes = 128 << 20;

class LoopIfLarge final : public Program::Compound {
 public:
  LoopIfLarge(double row_bytes, Program replacement, Program loop)
      : row_bytes_(row_bytes), replacement_(std::move(replacement)), loop_(std::move(loop)) {}

  Tensors Run(const Frame& frame, Context& context, Tensors inputs) const override {
    const bool is_large = std::ranges::any_of(inputs, [&](const Tensor& x) {
      return x.rank() == 3 &&
             row_bytes_ * static_cast<double>(x.dim(0)) * static_cast<double>(x.dim(1)) >
                 kMostHoistedBytes;
    });
    return (is_large ? loop_ : replacement_).Run(frame, context, std::move(inputs));
  }

 private:
  double row_bytes_;
  Plan replacement_;
  Plan loop_;
};

// The loop, with what stacks its outputs and what makes the lists that are not `given`.
Instructions PlainForm(const CountedLoop& loop, BeforeLoop& before, std::span<const int> given) {
  const matching::Matcher& outer = loop.outer().matcher;
  Instructions plain;
  std::unordered_set<int> at_hand(given.begin(), given.end());
  for (const int input : loop.call().inputs) {
    if (!at_hand.insert(input).second) continue;
    if (const auto* maker = ProducerAmong(
            outer, input, {"TensorListFromTensor", "TensorListReserve", "EmptyTensorList"})) {
      plain.push_back(*maker);
    }
  }
  plain.push_back(loop.call());
  for (const int place : before.absorbed) {
    // The shape of an element may be computed after the loop. Only an empty list needs it.
    plain.emplace_back(outer.program().instructions[place]).inputs[1] =
        before.Constant(Tensor::Of<int32_t>(-1));
  }
  return plain;
}

// Adds what the instructions read and do not make, but for constants.
void AddArguments(const Program& program, const Instructions& instructions,
                  SmallVector<int, 4>& arguments) {
  std::unordered_set<int> at_hand(arguments.begin(), arguments.end());
  for (const Program::Instruction& instruction : instructions) {
    for (const int input : instruction.inputs) {
      if (!program.values[input].constant && at_hand.insert(input).second) {
        arguments.push_back(input);
      }
    }
    at_hand.insert(instruction.outputs.begin(), instruction.outputs.end());
  }
}

}  // namespace

void KeepLoopForLargeInputs(const CountedLoop& loop, BeforeLoop& before) {
  const Program& program = loop.outer().matcher.program();
  const Wiring& wiring = loop.outer().wiring;
  Program::Instruction call{loop.call().name};
  AddArguments(program, before.instructions, call.inputs);
  Instructions plain = PlainForm(loop, before, call.inputs);
  AddArguments(program, plain, call.inputs);
  for (const int output : loop.call().outputs) {
    const int reader = wiring.SoleReaderOf(output);
    if (std::ranges::count(before.absorbed, reader) > 0) {
      call.outputs.push_back(program.instructions[reader].outputs[0]);
    } else if (wiring.IsUsed(output)) {
      call.outputs.push_back(output);
    }
  }
  const auto excerpt = [&](Instructions instructions) {
    return Excerpt(program, std::move(instructions), call.inputs, call.outputs);
  };
  call.compound = New<LoopIfLarge>(before.row_bytes(),
                                   CompileWithoutBands(excerpt(std::move(before.instructions))),
                                   excerpt(std::move(plain)));
  before.instructions = {std::move(call)};
}

}  // namespace capstan::loops
