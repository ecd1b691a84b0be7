#include <array>
#include <cstring>

#include "cpu/nn/update_rules.h"
#include "ops/composite.h"
#include "ops/state/handles.h"

namespace capstan {
namespace {

Tensors DecayBody(const Op&, TensorSpan inputs) {
  const Tensor value = Call<"ReadVariableOp">({inputs[0]}, {{"dtype", inputs[1].dtype()}});
  return CallAll<"ResourceApplyGradientDescent">({inputs[0], inputs[1], value});
}

// The body's read is a snapshot, which makes its update copy the variable.
void DecayInPlace(KernelContext& c) {
  const Tensor& rate = c.input(1);
  std::array<double, cpu::kMaxUpdateScalars> scalars = {};
  std::memcpy(scalars.data(), rate.raw(), rate.bytes());
  VariableUpdate variables(c.inputs().first(1));
  RequireHeldDType(variables.Peek(0), rate.dtype());
  const Tensor& value = variables.Writable(0);
  cpu::ApplyUpdate(
      {cpu::UpdateRule::kGradientDescent, false, rate.dtype(), {value.raw()}, scalars.data()}, 0,
      value.raw(), value.size());
}

}  // namespace

CAPSTAN_OP_FAMILY(WeightDecay) {
  // Takes `rate` times the variable off it.
  ops.Add("_ResourceDecay(var: resource, rate: T) -> () [T: float32|float64]")
      .Body(DecayBody)
      .Shape([](ShapeContext& c) { c.WithRank(1, 0); })
      .Kernel(DecayInPlace)
      .Stateful();
}

}  // namespace capstan
