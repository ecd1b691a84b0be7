#include "compiler/matching/rules/rules.h"

namespace capstan::matching {
namespace {

Rule AsFusedOp(const Pattern& pattern, const char* op, const std::vector<Pattern>& operands) {
  return {pattern, nullptr, [=](Rewrite& r) {
            SmallVector<int, 4> inputs;
            for (const Pattern& operand : operands) inputs.push_back(r[operand]);
            return r.Emit(Prepare(GetFusedOp(op)), std::move(inputs));
          }};
}

Pattern SixthOf(const Pattern& x) { return OneOf({x / 6, x * (1.0 / 6)}); }

}  // namespace

std::vector<Rule> SwishRules() {
  const Pattern x = AnyOf(DType::kFloat32), dy = Any();
  // tf.nn.silu has a factor that is mostly 1, and saves a gradient of its own.
  const Pattern scaled = OneOf({(x * 1).Shared(), x});
  const Pattern gate = Is("Sigmoid", {scaled});
  const Pattern ramp = Is("Relu6", {x + 3});
  return {AsFusedOp(x * gate, "_Swish", {x}),
          AsFusedOp(dy * (gate * (1 + scaled * (1 - gate))), "_SwishGrad", {dy, x}),
          AsFusedOp(OneOf({x * SixthOf(ramp), SixthOf(x * ramp)}), "_HardSwish", {x})};
}

}  // namespace capstan::matching
