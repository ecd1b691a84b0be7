#include <algorithm>

#include "compiler/channels/channel_pass.h"
#include "compiler/compile.h"
#include "compiler/outline.h"
#include "graph/plan.h"

namespace capstan {
namespace {

class ChannelPass final : public Program::Compound {
 public:
  ChannelPass(std::unique_ptr<const ChannelKernel> kernel, Program members)
      : kernel_(std::move(kernel)), one_by_one_(std::move(members)) {}

  Tensors Run(const Frame& frame, Context& context, Tensors inputs) const override {
    if (std::ranges::all_of(inputs, &Tensor::has_data)) {
      if (Tensors outputs = kernel_->Run(inputs); !outputs.empty()) return outputs;
    }
    return one_by_one_.Run(frame, context, std::move(inputs));
  }

 private:
  std::unique_ptr<const ChannelKernel> kernel_;
  Plan one_by_one_;
};

// All are found before any is made, so each sees the plain ops around it.
void FuseAll(Program& program, ChannelFusion (*find)(const Program&, const Wiring&, int)) {
  std::vector<Program::Instruction>& instructions = program.instructions;
  const Wiring wiring(program);
  std::vector<ChannelFusion> fusions;
  std::vector<bool> is_taken(instructions.size());
  for (int s = 0; s < std::ssize(instructions); ++s) {
    if (!instructions[s].op || instructions[s].inputs.empty() ||
        program.values[instructions[s].inputs[0]].dtype != DType::kFloat32) {
      continue;
    }
    ChannelFusion fusion = find(program, wiring, s);
    const auto is_free = [&](int member) {
      return !is_taken[member] && !instructions[member].required;
    };
    const auto is_ready = [&](int input) { return wiring.ProducerOf(input) < fusion.members[0]; };
    if (!fusion.kernel || !std::ranges::all_of(fusion.members, is_free) ||
        !std::ranges::all_of(fusion.inputs, is_ready)) {
      continue;
    }
    for (const int member : fusion.members) is_taken[member] = true;
    fusions.push_back(std::move(fusion));
  }
  for (ChannelFusion& fusion : fusions) {
    std::vector<Program::Instruction> members;
    if (fusion.preparation) members.push_back(std::move(*fusion.preparation));
    for (const int s : fusion.members) members.push_back(std::exchange(instructions[s], {}));
    Program::Instruction& pass = instructions[fusion.members[0]];
    pass = {.inputs = fusion.inputs, .outputs = fusion.outputs};
    NameAfter(pass, members);
    // The time is the norm's, even where a rectifier's gradient comes first.
    pass.origin = std::ranges::max_element(members, {}, [](const auto& member) {
                    return member.inputs.size();
                  })->origin;
    pass.compound =
        New<ChannelPass>(std::move(fusion.kernel),
                         Excerpt(program, std::move(members), fusion.inputs, fusion.outputs));
  }
  EraseEmptied(program);
}

}  // namespace

void FuseChannelPasses(Program& program) {
  FuseAll(program, FuseNormGradient);
  FuseAll(program, FuseNorm);
  FuseAll(program, FuseChannelSums);
}

}  // namespace capstan
