// The gradients of a bias and of a scale, with that of the rectifier after them.

#include <algorithm>
#include <numeric>

#include "compiler/channels/channel_pass.h"
#include "core/allocator.h"
#include "cpu/elementwise/convert.h"
#include "runtime/table/image_layout.h"

namespace capstan {
namespace {

// The rank for which the instruction sums all axes but the last: 0 for any, and -1 for none.
int RankOfChannelSum(const Program& program, const Program::Instruction& instruction) {
  if (Is(instruction, "BiasAddGrad")) return ChannelsComeFirst(*instruction.op) ? -1 : 0;
  if (!Is(instruction, "Sum") || instruction.op->attr<bool>("keep_dims")) return -1;
  const std::optional<Dims> axes = ConstantInts(program, instruction.inputs[1], 1);
  if (!axes || axes->empty()) return -1;
  Dims leading(axes->size());
  std::iota(leading.begin(), leading.end(), 0);
  const int rank = static_cast<int>(axes->size()) + 1;
  return axes == leading && program.values[instruction.inputs[0]].shape.rank() == rank ? rank : -1;
}

// Takes the gradient, any features and any factor, which all have one shape. Gives the sums, any
// sums of products, and any rectified gradient.
struct ChannelSumsKernel final : ChannelKernel {
  Tensors Run(TensorSpan inputs) const override {
    const Tensor& grad = inputs[0];
    const auto is_alike = [&](const Tensor& x) { return x.shape() == grad.shape(); };
    if (grad.rank() < 2 || (rank > 0 && grad.rank() != rank) || grad.size() == 0 ||
        !std::ranges::all_of(inputs, is_alike)) {
      return {};
    }
    const bool is_gated = rectifier != cpu::Rectifier::kNone;
    const Tensor rectified = is_gated ? InPlaceOf(grad) : Tensor();
    const int64_t count = grad.dim(-1);
    const Scratch<double> sums(2 * count);
    cpu::SumGradient(LastAxisOf(grad),
                     {grad.raw(), rectifier, is_gated ? inputs[1].raw() : nullptr},
                     {has_factor ? inputs.back().raw() : nullptr},
                     is_gated ? rectified.raw() : nullptr, sums.data());
    Tensors outputs;
    for (int i = 0; i < (has_factor ? 2 : 1); ++i) {
      outputs.push_back(Tensor::Allocate(grad.dtype(), {count}));
      cpu::Convert(DType::kFloat64, &sums[i * count], grad.dtype(), outputs[i].raw(), count);
    }
    if (is_gated) outputs.push_back(rectified);
    return outputs;
  }

  int rank = 0;
  cpu::Rectifier rectifier = cpu::Rectifier::kNone;
  bool has_factor = false;
};

}  // namespace

ChannelFusion FuseChannelSums(const Program& program, const Wiring& wiring, int s) {
  const auto& instructions = program.instructions;
  const int rank = RankOfChannelSum(program, instructions[s]);
  if (rank < 0) return {};
  auto kernel = std::make_unique<ChannelSumsKernel>();
  kernel->rank = rank;
  const int grad = instructions[s].inputs[0];
  ChannelFusion fusion{{s}, {grad}, instructions[s].outputs};
  const int gate = wiring.ProducerOf(grad);
  if (gate >= 0) kernel->rectifier = RectifierBehind(instructions[gate]);
  if (kernel->rectifier != cpu::Rectifier::kNone) {
    fusion.members.push_back(gate);
    fusion.inputs = instructions[gate].inputs;
  }
  for (const int reader : wiring.ReadersOf(grad)) {
    if (!Is(instructions[reader], "Mul")) continue;
    const int sum = wiring.SoleReaderOf(instructions[reader].outputs[0]);
    const int factor = instructions[reader].inputs[instructions[reader].inputs[0] == grad ? 1 : 0];
    if (sum < 0 || RankOfChannelSum(program, instructions[sum]) != rank ||
        program.values[factor].shape != program.values[grad].shape ||
        wiring.ProducerOf(factor) >= std::min(fusion.members.back(), reader)) {
      continue;
    }
    kernel->has_factor = true;
    fusion.members.insert(fusion.members.end(), {reader, sum});
    fusion.inputs.push_back(factor);
    fusion.outputs.push_back(instructions[sum].outputs[0]);
    break;
  }
  if (kernel->rectifier != cpu::Rectifier::kNone) fusion.outputs.push_back(grad);
  std::ranges::sort(fusion.members);
  if (fusion.members.size() > 1) fusion.kernel = std::move(kernel);
  return fusion;
}

}  // namespace capstan
