#include "autodiff/stack_links.h"

#include "autodiff/recording.h"
#include "runtime/call.h"

namespace capstan {
namespace {

class Refusal final : public GradientOverride {
 public:
  Saves saves() const override { return Saves::Shapes(); }

  Gradients Apply(const Backward& /*b*/) const override {
    Fail(Code::kUnimplemented,
         "in a trace or a graph, no gradient passes from StackPopV2 to StackPushV2; keep the "
         "values in a tensor list or a TensorArray");
  }
};

void AddLink(Recording& recording, TensorSpan from, TensorSpan to) {
  recording.Add(*New<Op>(OpDefOf<"IdentityN">(), Attrs(), New<Refusal>()), from, to);
}

}  // namespace

StackUse StackUseOf(const Op& op, TensorSpan outputs) {
  if (op.name() == "StackPushV2" || op.name() == "StackPopV2") {
    const bool matters = kDifferentiable.Contains(outputs[0].dtype());
    return {matters && op.name() == "StackPushV2", matters && op.name() == "StackPopV2"};
  }
  StackUse use;
  const auto add = [&](const FunctionRef& ref) {
    if (const auto* body = dynamic_cast<const FunctionBody*>(ref.body.get())) {
      use = {use.pushes || body->stack_use().pushes, use.pops || body->stack_use().pops};
    }
  };
  for (int i = 0; op.def().records_itself && i < std::ssize(op.def().attrs); ++i) {
    const AttrValue& value = op.attr_at(i);
    if (value.kind() == AttrKind::kFunction) add(value.get<FunctionRef>());
    if (value.kind() != AttrKind::kFunctionList) continue;
    for (const FunctionRef& ref : value.get<std::vector<FunctionRef>>()) add(ref);
  }
  return use;
}

void LinkStacks(Recording& recording, const Op& op, TensorSpan inputs, TensorSpan outputs) {
  if ((!outputs.empty() && outputs[0].has_data()) || op.gradient_override() != nullptr) return;
  const StackUse use = StackUseOf(op, outputs);
  if (use.pushes) {
    Tensors from(inputs.begin(), inputs.end());
    if (recording.stacked) from.push_back(recording.stacked);
    recording.stacked = Tensor::Symbolic({DType::kFloat32, Shape()}, New<Symbol>());
    AddLink(recording, from, {&recording.stacked, 1});
  }
  if (use.pops && recording.stacked) AddLink(recording, {&recording.stacked, 1}, outputs);
}

}  // namespace capstan
