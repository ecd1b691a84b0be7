#include "ops/fused/fused_op.h"

#include <algorithm>
#include <memory>

#include "cpu/gemm/bfloat16/rounding.h"
#include "runtime/context.h"
#include "runtime/execute.h"

namespace capstan {
namespace {

using SharedOp = std::shared_ptr<const FusedOp>;

// A workspace is empty if the body ran, or if no gradient was expected.
Tensor NoWorkspace() { return Tensor::Allocate(DType::kUInt8, {0}); }

bool HasBit(int64_t bits, int i) { return (bits >> i & 1) != 0; }

void RunForward(KernelContext& c, const FusedOp& fused) {
  const cpu::FactorRounding rounding(c.frame().bfloat16_products);
  const int workspace = c.num_outputs() - 1;
  const bool for_gradient = fused.backward && c.attr<bool>("for_gradient");
  if (FusedForward forward(c, for_gradient); fused.forward(forward)) {
    if (!c.output(workspace)) c.Allocate(workspace, {for_gradient ? 1 : 0});
    return;
  }
  RunBody(c, c.op().def().body);
}

// The operands of a gradient op: the forward op's inputs, its outputs if they are read, the
// gradients that its outputs have, and its workspace. Its extra attrs are the forward op's.
struct GradientOperands {
  GradientOperands(const Op& op, TensorSpan operands)
      : forward(Prepare(GetFusedOp(op.name().substr(0, op.name().size() - kSuffix.size())),
                        op.extra_attrs())),
        needed(op.attr<int64_t>("needed")),
        inputs(operands.first(op.attr<int64_t>("num_inputs"))),
        outputs(operands.subspan(inputs.size(), op.attr<int64_t>("num_read"))),
        grads(op.attr<int64_t>("num_outputs")),
        workspace(operands.back()) {
    size_t next = inputs.size() + outputs.size();
    for (int i = 0; i < std::ssize(grads); ++i) {
      if (HasBit(op.attr<int64_t>("given"), i)) grads[i] = operands[next++];
    }
  }

  static constexpr std::string_view kSuffix = "Grad";

  Ref<const Op> forward;
  int64_t needed;
  TensorSpan inputs;
  TensorSpan outputs;
  Tensors grads;
  Tensor workspace;
};

// It starts again from the inputs, so no derivative passes through the outputs or the workspace.
Tensors GradientBody(const Op& op, TensorSpan operands, const FusedOp& fused) {
  const GradientOperands g(op, operands);
  const auto needs = [&](int i) { return HasBit(g.needed, i); };
  const Gradients found = PullBack(*g.forward, fused.body, g.inputs, needs, g.grads);
  Tensors dense;
  for (int i = 0; i < std::ssize(found); ++i) {
    if (needs(i)) dense.push_back(found[i] ? found[i].ToDense() : ZerosFor(g.inputs[i]));
  }
  return dense;
}

void RunBackward(KernelContext& c, const FusedOp& fused) {
  const cpu::FactorRounding rounding(c.frame().bfloat16_products);
  GradientOperands g(c.op(), c.inputs());
  if (g.workspace.size() == 0) {
    g.workspace = Execute(c.frame().Eager(), c.context(), *g.forward, g.inputs).back();
  }
  FusedBackward backward{c.frame(), *g.forward,
                         g.inputs,  g.outputs,
                         g.grads,   g.workspace.data<float>(),
                         g.needed,  Tensors(g.inputs.size())};
  if (g.workspace.size() == 0 || !fused.backward(backward)) return RunBody(c, c.op().def().body);
  for (int i = 0, next = 0; i < std::ssize(g.inputs); ++i) {
    if (backward.needs(i)) c.SetOutput(next++, std::move(backward.gradients[i]));
  }
}

void GradientShapes(ShapeContext& c) {
  const int64_t needed = c.attr<int64_t>("needed");
  for (int i = 0, next = 0; next < c.num_outputs(); ++i) {
    if (HasBit(needed, i)) c.SetShape(next++, c.shape(i));
  }
}

Gradients CallBackward(const Backward& b, const FusedOp& fused) {
  const int num_outputs = b.num_outputs() - 1;
  const int num_read = fused.reads_outputs ? num_outputs : 0;
  Tensors operands;
  std::vector<DType> dtypes;
  int64_t needed = 0;
  int64_t given = 0;
  for (int i = 0; i < b.num_inputs(); ++i) {
    operands.push_back(b.input(i));
    if (!b.needs(i)) continue;
    needed |= int64_t{1} << i;
    dtypes.push_back(b.input(i).dtype());
  }
  for (int i = 0; i < num_read; ++i) operands.push_back(b.output(i));
  for (int i = 0; i < num_outputs; ++i) {
    if (!b.has_grad(i)) continue;
    given |= int64_t{1} << i;
    operands.push_back(b.grad(i));
  }
  operands.push_back(b.output(num_outputs));

  Attrs attrs = {{"for_gradient", true},      {"Tout", dtypes},
                 {"needed", needed},          {"given", given},
                 {"num_read", num_read},      {"num_inputs", b.num_inputs()},
                 {"num_outputs", num_outputs}};
  for (Attr& attr : AttrsOf(b.op())) {
    if (attr.name != "for_gradient") attrs.push_back(std::move(attr));
  }
  const OpDef& def = GetFusedOp(b.op().name() + std::string(GradientOperands::kSuffix));
  const Tensors found = CallAll(*Prepare(def, attrs), operands);
  Gradients gradients;
  for (int i = 0, next = 0; i < b.num_inputs(); ++i) {
    gradients.push_back(b.needs(i) ? Gradient(found[next++]) : Gradient());
  }
  return gradients;
}

std::string WithWorkspace(std::string signature) {
  signature.insert(signature.find(')', signature.find("->")), ", workspace: uint8");
  if (signature.back() != ']') return signature + " [for_gradient: bool = false]";
  return signature.insert(signature.size() - 1, ", for_gradient: bool = false");
}

void AddGradientOp(OpTable& ops, const std::string& name, const SharedOp& fused) {
  const CompositeBody body = [fused](const Op& op, TensorSpan operands) {
    return GradientBody(op, operands, *fused);
  };
  ops.Add(name + std::string(GradientOperands::kSuffix) +
          "(operands: Tin) -> (gradients: Tout) [Tin: list(type), Tout: list(type), needed: int, "
          "given: int, num_read: int, num_inputs: int, num_outputs: int]")
      .Body(body)
      .Shape(GradientShapes)
      .Kernel([fused](KernelContext& c) { RunBackward(c, *fused); })
      .Gradient(Saves::AllInputs(),
                [body](const Backward& b) { return DifferentiateBody(b, body); });
}

}  // namespace

float* FusedForward::Workspace(int64_t floats) {
  if (!for_gradient_) return nullptr;
  const int64_t bytes = std::max<int64_t>(floats, 1) * int64_t{sizeof(float)};
  return c.Allocate(c.num_outputs() - 1, {bytes}).data<float>();
}

void AddFused(OpTable& ops, const std::string& signature, const FusedOp& definition) {
  const auto fused = std::make_shared<const FusedOp>(definition);
  const Saves saves =
      Saves::AllInputs() | (fused->reads_outputs ? Saves::AllOutputs() : Saves::Shapes());
  ops.Add(WithWorkspace(signature))
      .Body([fused](const Op& op, TensorSpan inputs) {
        Tensors outputs = fused->body(op, inputs);
        outputs.push_back(Literal(NoWorkspace()));
        return outputs;
      })
      .Shape([fused](ShapeContext& c) {
        fused->shape(c);
        c.SetShape(c.num_outputs() - 1, Shape::OfRank(1));
      })
      .Kernel([fused](KernelContext& c) { RunForward(c, *fused); })
      .Gradient(saves, [fused](const Backward& b) {
        return fused->backward ? CallBackward(b, *fused) : DifferentiateBody(b, fused->body);
      });
  if (fused->backward) AddGradientOp(ops, signature.substr(0, signature.find('(')), fused);
}

}  // namespace capstan
