#include "core/dispatch.h"
#include "cpu/elementwise/convert.h"
#include "cpu/nn/update_rules.h"
#include "ops/op_family.h"
#include "ops/state/handles.h"

namespace capstan {
namespace {

using cpu::UpdateRule;

// Where an optimizer op's inputs are: variables first, then scalars around the gradient.
struct Layout {
  UpdateRule rule;
  int variables = 0;
  int grad = 0;
  int indices = -1;
  std::optional<AttrName> option;

  bool IsScalar(int i) const { return i >= variables && i != grad && i != indices; }
};

void CheckAgainstGradient(const ShapeContext& c, const Layout& layout, int i, const Shape& held) {
  const Shape& grad = c.shape(layout.grad);
  const bool fits = layout.indices < 0
                        ? held.IsCompatibleWith(grad)
                        : !held.IsScalar() && held.Slice(1).IsCompatibleWith(grad.Slice(1));
  if (!fits) {
    Fail(Code::kInvalidArgument, "{} has shape {}, but {} is {}", c.input_name(i), held,
         c.input_name(layout.grad), c.input(layout.grad));
  }
}

void UpdateShape(ShapeContext& c, const Layout& layout) {
  for (int i = layout.variables; i < c.num_inputs(); ++i) {
    if (layout.IsScalar(i) && !c.shape(i).IsScalar()) c.WithRank(i, 0);
  }
  if (layout.indices >= 0) {
    Check(DimsAgree(c.WithRank(layout.indices, 1)[0], c.WithRankAtLeast(layout.grad, 1)[0]),
          "grad must have a row for each index: grad is {}, indices is {}", c.input(layout.grad),
          c.input(layout.indices));
  }
  for (int i = 0; i < layout.variables; ++i) {
    if (c.input(i).has_data()) continue;
    CheckAgainstGradient(c, layout, i, HeldShape(c, i, c.input(layout.grad).dtype()));
  }
}

void CheckFtrl(const KernelContext& c) {
  const auto value = [&](int i) { return *Converted(c.input(i), DType::kFloat64).data<double>(); };
  Check(value(4) > 0 || (value(4) == 0 && c.attr<bool>("multiply_linear_by_lr")),
        "lr must be positive, got {}", value(4));
  Check(value(5) >= 0 && value(6) >= 0, "l1 and l2 must not be negative, got {} and {}", value(5),
        value(6));
  Check(value(7) <= 0, "lr_power must not be positive, got {}", value(7));
}

// Updates `count` elements from `offset` on, through a copy if `update` works in a wider dtype.
void UpdateRange(cpu::Update update, DType stored, int64_t offset, const void* gradients,
                 int64_t count) {
  if (update.dtype == stored) {
    cpu::ApplyUpdate(update, offset, gradients, count);
    return;
  }
  const std::array<void*, 4> narrow = update.state;
  const auto part = [&](int i) { return static_cast<char*>(narrow[i]) + offset * SizeOf(stored); };
  Tensors copies;
  for (int i = 0; i < 4 && narrow[i] != nullptr; ++i) {
    update.state[i] = copies.emplace_back(Tensor::Allocate(update.dtype, {count})).raw();
    cpu::Convert(stored, part(i), update.dtype, update.state[i], count);
  }
  cpu::ApplyUpdate(update, 0, gradients, count);
  for (int i = 0; i < static_cast<int>(copies.size()); ++i) {
    cpu::Convert(update.dtype, update.state[i], stored, part(i), count);
  }
}

void UpdateKernel(KernelContext& c, const Layout& layout) {
  if (layout.rule == UpdateRule::kFtrl) CheckFtrl(c);
  const DType stored = c.input(layout.grad).dtype();
  const DType wide = kComplex.Contains(stored) ? DType::kComplex128 : cpu::WideTypeOf(stored);
  Complex128 scalars[cpu::kMaxUpdateScalars] = {};  // Room for any dtype.
  char* next = reinterpret_cast<char*>(scalars);
  for (int i = layout.variables; i < c.num_inputs(); ++i) {
    if (!layout.IsScalar(i)) continue;
    cpu::Convert(stored, c.input(i).raw(), wide, next, 1);
    next += SizeOf(wide);
  }
  const Tensor grad = Converted(c.input(layout.grad), wide);
  const Dims rows = layout.indices >= 0 ? c.input(layout.indices).ToInts() : Dims();

  VariableUpdate variables(c.inputs().first(layout.variables));
  for (int i = 0; i < layout.variables; ++i) {
    const Tensor& value = variables.Peek(i);
    RequireHeldDType(value, stored);
    CheckAgainstGradient(c, layout, i, value.shape());
    Check(value.size() == variables.Peek(0).size(), "var is {}, but {} is {}", variables.Peek(0),
          c.input_name(i), value);
  }
  for (const int64_t row : rows) {
    Check(row >= 0 && row < variables.Peek(0).dim(0), "index {} is not a row of {}", row,
          variables.Peek(0));
  }
  if (grad.size() == 0) return;
  cpu::Update update{layout.rule, layout.option && c.attr<bool>(*layout.option), wide};
  update.scalars = scalars;
  for (int i = 0; i < layout.variables; ++i) update.state[i] = variables.Writable(i).raw();
  if (layout.indices < 0) UpdateRange(update, stored, 0, grad.raw(), grad.size());
  for (size_t i = 0; i < rows.size(); ++i) {
    const int64_t width = grad.size() / grad.dim(0);
    UpdateRange(update, stored, rows[i] * width, grad.data<char>() + i * width * SizeOf(wide),
                width);
  }
}

// `attrs` follow T in the signature.
void AddUpdate(OpTable& ops, UpdateRule rule, std::string_view call, std::string_view attrs = "") {
  const bool is_sparse = call.find("indices") != std::string_view::npos;
  const std::string signature =
      fmt::format("{} -> () [T: {}, {}use_locking: bool = false{}{}]", call,
                  rule < UpdateRule::kAmsgrad ? "inexact" : "floating",
                  is_sparse ? "Tindices: index, " : "", attrs.empty() ? "" : ", ", attrs);
  Layout layout{rule};
  const std::vector<ArgDef> inputs = ParseSignature(signature).inputs;
  for (int i = 0; i < static_cast<int>(inputs.size()); ++i) {
    if (inputs[i].dtype == DType::kResource) ++layout.variables;
    if (inputs[i].name == "grad" || inputs[i].name == "delta") layout.grad = i;
    if (inputs[i].name == "indices") layout.indices = i;
  }
  if (!attrs.empty()) layout.option = AttrName(attrs.substr(0, attrs.find(':')));
  ops.Add(signature)
      .Shape([layout](ShapeContext& c) { UpdateShape(c, layout); })
      .Kernel([layout](KernelContext& c) { UpdateKernel(c, layout); })
      .Stateful();
}

}  // namespace

CAPSTAN_OP_FAMILY(Optimizers) {
  constexpr std::string_view kNesterov = "use_nesterov: bool = false";
  constexpr std::string_view kUpdateSlots = "update_slots: bool = true";
  AddUpdate(ops, UpdateRule::kGradientDescent,
            "ResourceApplyGradientDescent(var: resource, alpha: T, delta: T)");
  AddUpdate(ops, UpdateRule::kMomentum,
            "ResourceApplyMomentum(var: resource, accum: resource, lr: T, grad: T, momentum: T)",
            kNesterov);
  AddUpdate(ops, UpdateRule::kMomentum,
            "ResourceSparseApplyMomentum(var: resource, accum: resource, lr: T, grad: T,"
            " indices: Tindices, momentum: T)",
            kNesterov);
  AddUpdate(ops, UpdateRule::kKerasMomentum,
            "ResourceApplyKerasMomentum(var: resource, accum: resource, lr: T, grad: T,"
            " momentum: T)",
            kNesterov);
  AddUpdate(ops, UpdateRule::kKerasMomentum,
            "ResourceSparseApplyKerasMomentum(var: resource, accum: resource, lr: T, grad: T,"
            " indices: Tindices, momentum: T)",
            kNesterov);
  // The first Adagrad has no epsilon, and a scalar that an op lacks is zero.
  AddUpdate(ops, UpdateRule::kAdagrad,
            "ResourceApplyAdagrad(var: resource, accum: resource, lr: T, grad: T)", kUpdateSlots);
  AddUpdate(ops, UpdateRule::kAdagrad,
            "ResourceApplyAdagradV2(var: resource, accum: resource, lr: T, epsilon: T, grad: T)",
            kUpdateSlots);
  AddUpdate(ops, UpdateRule::kAdagrad,
            "ResourceSparseApplyAdagradV2(var: resource, accum: resource, lr: T, epsilon: T,"
            " grad: T, indices: Tindices)",
            kUpdateSlots);
  AddUpdate(ops, UpdateRule::kAdadelta,
            "ResourceApplyAdadelta(var: resource, accum: resource, accum_update: resource, lr: T,"
            " rho: T, epsilon: T, grad: T)");
  AddUpdate(ops, UpdateRule::kAdam,
            "ResourceApplyAdam(var: resource, m: resource, v: resource, beta1_power: T,"
            " beta2_power: T, lr: T, beta1: T, beta2: T, epsilon: T, grad: T)",
            kNesterov);
  AddUpdate(ops, UpdateRule::kAmsgrad,
            "ResourceApplyAdamWithAmsgrad(var: resource, m: resource, v: resource, vhat: resource,"
            " beta1_power: T, beta2_power: T, lr: T, beta1: T, beta2: T, epsilon: T, grad: T)");
  AddUpdate(ops, UpdateRule::kAdaMax,
            "ResourceApplyAdaMax(var: resource, m: resource, v: resource, beta1_power: T, lr: T,"
            " beta1: T, beta2: T, epsilon: T, grad: T)");
  AddUpdate(ops, UpdateRule::kRmsProp,
            "ResourceApplyRMSProp(var: resource, ms: resource, mom: resource, lr: T, rho: T,"
            " momentum: T, epsilon: T, grad: T)");
  AddUpdate(ops, UpdateRule::kCenteredRmsProp,
            "ResourceApplyCenteredRMSProp(var: resource, mg: resource, ms: resource, mom: resource,"
            " lr: T, rho: T, momentum: T, epsilon: T, grad: T)");
  AddUpdate(ops, UpdateRule::kFtrl,
            "ResourceApplyFtrl(var: resource, accum: resource, linear: resource, grad: T, lr: T,"
            " l1: T, l2: T, lr_power: T)",
            "multiply_linear_by_lr: bool = false");
}

}  // namespace capstan
