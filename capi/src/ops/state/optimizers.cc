#include "core/dispatch.h"
#include "cpu/elementwise/convert.h"
#include "cpu/nn/update_rules.h"
#include "ops/composite.h"
#include "ops/state/handles.h"
#include "ops/tf1/graph_only.h"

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

// The rate, l1 and l2 are the first scalars of the rules that have a penalty.
void CheckPenalties(const KernelContext& c, const Layout& layout) {
  const bool is_ftrl = layout.rule == UpdateRule::kFtrl || layout.rule == UpdateRule::kFtrlV2;
  if (!is_ftrl && layout.rule != UpdateRule::kProximalAdagrad) return;
  bool is_rate = true;
  for (int i = layout.variables; i < c.num_inputs(); ++i) {
    if (!layout.IsScalar(i)) continue;
    const double value = *Converted(c.input(i), DType::kFloat64).data<double>();
    if (std::exchange(is_rate, false)) {
      Check(value > 0 || (value == 0 && is_ftrl && c.attr<bool>("multiply_linear_by_lr")),
            "lr must be positive, got {}", value);
    } else if (c.input_name(i) == "lr_power") {
      Check(value <= 0, "lr_power must not be positive, got {}", value);
    } else {
      Check(value >= 0, "{} must not be negative, got {}", c.input_name(i), value);
    }
  }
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
  CheckPenalties(c, layout);
  const DType stored = c.input(layout.grad).dtype();
  const DType wide = kComplex.Contains(stored) ? DType::kComplex128 : cpu::WideTypeOf(stored);
  Complex128 scalars[cpu::kMaxUpdateScalars] = {};  // Room for any dtype.
  char* next = reinterpret_cast<char*>(scalars);
  for (int i = layout.variables; i < c.num_inputs(); ++i) {
    if (!layout.IsScalar(i)) continue;
    cpu::Convert(c.input(i).dtype(), c.input(i).raw(), wide, next, 1);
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

// One rule's ops: ResourceApply<name>, and the forms that it has beside that.
struct Method {
  UpdateRule rule;
  std::string_view name;
  std::string_view variables;  // Names, with spaces between.
  std::string_view dense;      // The other inputs.
  std::string_view sparse;     // Those of ResourceSparseApply<name>, if there is one.
  std::string_view option = "";
  bool has_references = true;  // Whether there are ops for TensorFlow 1's variables.
};

// Declares each of `names` with `type`.
std::string Declared(std::string_view names, std::string_view type) {
  std::string declared;
  while (!names.empty()) {
    const std::string_view name = names.substr(0, names.find(' '));
    names.remove_prefix(std::min(names.size(), name.size() + 1));
    declared += fmt::format(
        "{}: {}{}", name, name == "indices" ? "Tindices" : (name == "global_step" ? "int64" : type),
        names.empty() ? "" : ", ");
  }
  return declared;
}

void AddUpdate(OpTable& ops, const Method& method, bool is_sparse) {
  const auto signature_for = [&](bool references) {
    return fmt::format(
        "{}{}Apply{}({}, {}) -> ({}) [T: {}, {}use_locking: bool = false{}{}]",
        references ? "" : "Resource", is_sparse ? "Sparse" : "", method.name,
        Declared(method.variables, references ? "ref T" : "resource"),
        Declared(is_sparse ? method.sparse : method.dense, "T"), references ? "out: ref T" : "",
        method.rule < UpdateRule::kAmsgrad ? "inexact" : "floating",
        is_sparse ? "Tindices: index, " : "", method.option.empty() ? "" : ", ", method.option);
  };
  const std::string signature = signature_for(false);
  Layout layout{method.rule};
  const std::vector<ArgDef> inputs = ParseSignature(signature).inputs;
  for (int i = 0; i < static_cast<int>(inputs.size()); ++i) {
    if (inputs[i].dtype == DType::kResource) ++layout.variables;
    if (inputs[i].name == "grad" || inputs[i].name == "delta") layout.grad = i;
    if (inputs[i].name == "indices") layout.indices = i;
  }
  if (!method.option.empty()) {
    layout.option = AttrName(method.option.substr(0, method.option.find(':')));
  }
  ops.Add(signature)
      .Shape([layout](ShapeContext& c) { UpdateShape(c, layout); })
      .Kernel([layout](KernelContext& c) { UpdateKernel(c, layout); })
      .Stateful();
  if (method.has_references)
    AddGraphOnly(ops, signature_for(true), SameAsInput).NotDifferentiable();
}

// TensorFlow has no op for Adam on some rows, which must be distinct.
Tensors SparseAdamBody(const Op&, TensorSpan in) {
  const Tensor& grad = in[9];
  const Tensor& rows = in[10];
  const auto moved = [&](const Tensor& slot, const Tensor& beta, const Tensor& towards) {
    const Tensor old = Call<"ResourceGather">({slot, rows}, {{"dtype", grad.dtype()}});
    Tensor value = old + (towards - old) * (1 - beta);
    CallAll<"ResourceScatterUpdate">({slot, rows, value});
    return value;
  };
  const Tensor m = moved(in[1], in[6], grad);
  const Tensor v = moved(in[2], in[7], grad * grad);
  const Tensor rate = in[5] * Call<"Sqrt">({1 - in[4]}) / (1 - in[3]);
  return CallAll<"ResourceScatterSub">({in[0], rows, m * rate / (Call<"Sqrt">({v}) + in[8])});
}

constexpr std::string_view kNesterov = "use_nesterov: bool = false";
constexpr std::string_view kUpdateSlots = "update_slots: bool = true";
constexpr std::string_view kScaledLinear = "multiply_linear_by_lr: bool = false";

constexpr Method kMethods[] = {
    {UpdateRule::kGradientDescent, "GradientDescent", "var", "alpha delta", ""},
    {UpdateRule::kMomentum, "Momentum", "var accum", "lr grad momentum", "lr grad indices momentum",
     kNesterov},
    {UpdateRule::kKerasMomentum, "KerasMomentum", "var accum", "lr grad momentum",
     "lr grad indices momentum", kNesterov, false},
    // The first Adagrad has no epsilon, and a scalar that an op lacks is zero.
    {UpdateRule::kAdagrad, "Adagrad", "var accum", "lr grad", "lr grad indices", kUpdateSlots},
    {UpdateRule::kAdagrad, "AdagradV2", "var accum", "lr epsilon grad", "lr epsilon grad indices",
     kUpdateSlots},
    {UpdateRule::kAdadelta, "Adadelta", "var accum accum_update", "lr rho epsilon grad",
     "lr rho epsilon grad indices"},
    {UpdateRule::kAdam, "Adam", "var m v", "beta1_power beta2_power lr beta1 beta2 epsilon grad",
     "", kNesterov},
    {UpdateRule::kAmsgrad, "AdamWithAmsgrad", "var m v vhat",
     "beta1_power beta2_power lr beta1 beta2 epsilon grad", "", "", false},
    {UpdateRule::kAdaMax, "AdaMax", "var m v", "beta1_power lr beta1 beta2 epsilon grad", ""},
    {UpdateRule::kRmsProp, "RMSProp", "var ms mom", "lr rho momentum epsilon grad",
     "lr rho momentum epsilon grad indices"},
    {UpdateRule::kCenteredRmsProp, "CenteredRMSProp", "var mg ms mom",
     "lr rho momentum epsilon grad", "lr rho momentum epsilon grad indices"},
    {UpdateRule::kFtrl, "Ftrl", "var accum linear", "grad lr l1 l2 lr_power",
     "grad indices lr l1 l2 lr_power", kScaledLinear},
    {UpdateRule::kFtrlV2, "FtrlV2", "var accum linear", "grad lr l1 l2 l2_shrinkage lr_power",
     "grad indices lr l1 l2 l2_shrinkage lr_power", kScaledLinear},
    {UpdateRule::kProximalGradientDescent, "ProximalGradientDescent", "var", "alpha l1 l2 delta",
     "alpha l1 l2 grad indices"},
    {UpdateRule::kProximalAdagrad, "ProximalAdagrad", "var accum", "lr l1 l2 grad",
     "lr l1 l2 grad indices"},
    {UpdateRule::kAdagradDA, "AdagradDA", "var gradient_accumulator gradient_squared_accumulator",
     "grad lr l1 l2 global_step", "grad indices lr l1 l2 global_step"},
    {UpdateRule::kAddSign, "AddSign", "var m", "lr alpha sign_decay beta grad", ""},
    {UpdateRule::kPowerSign, "PowerSign", "var m", "lr logbase sign_decay beta grad", ""},
};

}  // namespace

CAPSTAN_OP_FAMILY(Optimizers) {
  for (const Method& method : kMethods) {
    AddUpdate(ops, method, false);
    if (!method.sparse.empty()) AddUpdate(ops, method, true);
  }

  const Layout sparse_adam{UpdateRule::kAdam, 3, 9, 10};
  ops.Add(fmt::format("_ResourceSparseApplyAdam({}, {}) -> () [T: floating, Tindices: index]",
                      Declared("var m v", "resource"),
                      Declared("beta1_power beta2_power lr beta1 beta2 epsilon grad indices", "T")))
      .Body(SparseAdamBody)
      .Shape([sparse_adam](ShapeContext& c) { UpdateShape(c, sparse_adam); })
      .Kernel([sparse_adam](KernelContext& c) { UpdateKernel(c, sparse_adam); })
      .Stateful();
}

}  // namespace capstan
