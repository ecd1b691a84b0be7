#include "runtime/table/op_def.h"

#include <algorithm>
#include <unordered_map>

#include "runtime/table/op.h"

namespace capstan {
namespace {

constinit const OpFamily* first_family = nullptr;

bool CanCarryGradient(const OpDef& def, const std::vector<ArgDef>& args) {
  return std::ranges::any_of(args, [&](const ArgDef& arg) {
    const int attr = std::max(arg.type_attr, arg.type_list_attr);
    const DTypeSet dtypes = attr >= 0 ? def.attrs[attr].dtypes : DTypeSet{arg.dtype};
    return std::ranges::any_of(dtypes.Members(),
                               [](DType dtype) { return kDifferentiable.Contains(dtype); });
  });
}

void Complete(OpDef& def) {
  if (!def.shape_rule || !def.kernel) {
    Fail(Code::kInternal, "op {} lacks a shape rule or a kernel", def.name);
  }
  if (def.gradient_state == GradientState::kUndeclared &&
      !(CanCarryGradient(def, def.inputs) && CanCarryGradient(def, def.outputs))) {
    def.gradient_state = GradientState::kNotDifferentiable;
  }
  if (std::ranges::all_of(
          def.attrs, [](const AttrDef& attr) { return attr.inferred || attr.default_value; })) {
    Op* op = new Op(def, {});
    op->MakeImmortal();
    def.without_attrs = op;
  }
}

struct Registry {
  Registry() {
    OpTable table;
    for (const OpFamily* family = first_family; family != nullptr; family = family->next) {
      family->add(table);
    }
    for (OpDef* def : table.defs()) {
      Complete(*def);
      if (!(def->body ? fused : by_name).emplace(def->name, def).second) {
        Fail(Code::kInternal, "op {} is defined twice", def->name);
      }
      if (!def->body) sorted.push_back(def);
    }
    std::ranges::sort(sorted, {}, &OpDef::name);
  }

  std::unordered_map<std::string_view, const OpDef*> by_name;
  std::unordered_map<std::string_view, const OpDef*> fused;
  std::vector<const OpDef*> sorted;
};

// Never destroyed: the host's threads may still run ops while the process exits.
const Registry& TheRegistry() {
  static const auto* const registry = new Registry;
  return *registry;
}

}  // namespace

OpBuilder& OpBuilder::Shape(ShapeRule rule) {
  def_.shape_rule = std::move(rule);
  return *this;
}

OpBuilder& OpBuilder::Kernel(KernelFn kernel) {
  def_.kernel = std::move(kernel);
  return *this;
}

OpBuilder& OpBuilder::Stateful() {
  def_.stateful = true;
  return *this;
}

OpBuilder& OpBuilder::Gradient(Saves saves, GradientRule rule) {
  def_.gradient_state = GradientState::kRule;
  def_.saves = saves;
  def_.gradient_rule = std::move(rule);
  return *this;
}

OpBuilder& OpBuilder::NotDifferentiable() {
  def_.gradient_state = GradientState::kNotDifferentiable;
  return *this;
}

OpBuilder& OpBuilder::LacksGradient() {
  def_.gradient_state = GradientState::kMissing;
  return *this;
}

OpBuilder& OpBuilder::ConstantInputs(int count) {
  def_.constant_inputs = count;
  return *this;
}

OpBuilder& OpBuilder::AcceptsSparseGradient() {
  def_.accepts_sparse_gradient = true;
  return *this;
}

OpBuilder& OpBuilder::RecordsItself() {
  def_.records_itself = true;
  return *this;
}

OpBuilder& OpBuilder::Internal() {
  def_.internal = true;
  return *this;
}

OpBuilder& OpBuilder::Body(CompositeBody body) {
  def_.body = std::move(body);
  return *this;
}

OpBuilder OpTable::Add(std::string_view signature) {
  defs_.push_back(new OpDef);
  static_cast<Signature&>(*defs_.back()) = ParseSignature(signature);
  return OpBuilder(*defs_.back());
}

OpFamily::OpFamily(void (*add_ops)(OpTable&)) noexcept
    : add(add_ops), next(std::exchange(first_family, this)) {}

const OpDef* FindOp(std::string_view name) {
  const auto& by_name = TheRegistry().by_name;
  const auto found = by_name.find(name);
  return found == by_name.end() ? nullptr : found->second;
}

const OpDef& GetOp(std::string_view name) {
  const OpDef* def = FindOp(name);
  if (def == nullptr) Fail(Code::kNotFound, "Capstan has no op named '{}'", name);
  return *def;
}

const std::vector<const OpDef*>& AllOps() { return TheRegistry().sorted; }

const OpDef& GetFusedOp(std::string_view name) { return *TheRegistry().fused.at(name); }

}  // namespace capstan
