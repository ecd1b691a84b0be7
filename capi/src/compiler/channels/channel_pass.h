#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "compiler/wiring.h"
#include "cpu/nn/channels.h"

// Instructions on float32 values with their channels last, that become one or two passes.

namespace capstan {

class ChannelKernel {
 public:
  virtual ~ChannelKernel() = default;
  // Empty, with the inputs untouched, if it does not take them. Unique ones may be overwritten.
  virtual Tensors Run(TensorSpan inputs) const = 0;
};

struct ChannelFusion {
  std::vector<int> members;  // In their order. The kernel takes the place of the first.
  SmallVector<int, 4> inputs;
  SmallVector<int, 2> outputs;
  std::unique_ptr<const ChannelKernel> kernel;
  // Makes again what the members read and the kernel does without, in case they have to run.
  std::optional<Program::Instruction> preparation;
};

// Each looks for a fusion around instruction `s`, and gives one with no kernel if there is none.
ChannelFusion FuseNorm(const Program& program, const Wiring& wiring, int s);
ChannelFusion FuseNormGradient(const Program& program, const Wiring& wiring, int s);
ChannelFusion FuseChannelSums(const Program& program, const Wiring& wiring, int s);

// The rectifier whose op has the instruction's name, less `suffix`.
inline cpu::Rectifier RectifierOf(const Program::Instruction& instruction,
                                  std::string_view suffix = "") {
  using enum cpu::Rectifier;
  if (!instruction.op || !instruction.op->name().ends_with(suffix)) return kNone;
  std::string_view name = instruction.op->name();
  name.remove_suffix(suffix.size());
  if (name == "Relu" || name == "Relu6") return name == "Relu" ? kRelu : kRelu6;
  if (name == "_Swish" || name == "_HardSwish") return name == "_Swish" ? kSwish : kHardSwish;
  return kNone;
}
inline cpu::Rectifier RectifierBehind(const Program::Instruction& gradient) {
  return RectifierOf(gradient, "Grad");
}

inline cpu::Channels LastAxisOf(const Tensor& x) {
  return {x.dtype(), x.size() / x.dim(-1), x.dim(-1), 1};
}

// The memory of `spent` if nothing else holds it, or else new memory of its type.
inline Tensor InPlaceOf(const Tensor& spent) {
  return spent.IsUnique() ? spent.Alias() : Tensor::Allocate(spent.dtype(), spent.shape());
}

}  // namespace capstan
