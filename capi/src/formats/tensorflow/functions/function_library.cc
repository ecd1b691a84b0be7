#include "formats/tensorflow/functions/function_library.h"

#include <algorithm>
#include <set>

#include "autodiff/callback.h"
#include "formats/tensorflow/functions/stored_gradients.h"
#include "formats/tensorflow/graph_def/import.h"
#include "formats/tensorflow/graph_def/nodes.h"
#include "formats/tensorflow/message.h"
#include "formats/tensorflow/tensor_proto.h"
#include "graph/calls.h"
#include "proto/graph.pb.h"

namespace capstan {
namespace {

// It does not keep the library alive, or a recursive function would never be freed.
class DeferredFunction final : public LazyFunction {
 public:
  DeferredFunction(std::weak_ptr<FunctionLibrary> library, std::string name)
      : library_(std::move(library)), name_(std::move(name)) {}

  std::shared_ptr<FunctionLibrary> library() const { return library_.lock(); }

  Ref<const Function> Get() const override {
    if (const std::shared_ptr<FunctionLibrary> owner = library()) return owner->Get(name_);
    Fail(Code::kFailedPrecondition, "function '{}' was deleted with its graph, model or context",
         name_);
  }

 private:
  std::weak_ptr<FunctionLibrary> library_;
  std::string name_;
};

template <typename Entries>
void SortByKey(Entries* entries) {
  std::stable_sort(entries->pointer_begin(), entries->pointer_end(),
                   [](const auto* a, const auto* b) { return a->key() < b->key(); });
}

// TensorFlow writes its maps in any order.
std::string CanonicalBytes(proto::FunctionDef def) {
  SortByKey(def.mutable_ret());
  SortByKey(def.mutable_control_ret());
  SortByKey(def.mutable_attr());
  SortByKey(def.mutable_arg_attr());
  for (auto& arg : *def.mutable_arg_attr()) SortByKey(arg.mutable_value()->mutable_attr());
  for (proto::NodeDef& node : *def.mutable_node_def()) SortByKey(node.mutable_attr());
  return Serialize(def);
}

}  // namespace

void MissingOps::RequireNone(std::string_view needer) const {
  if (places_.empty()) return;
  std::string list;
  for (const auto& [op, place] : places_) {
    list += fmt::format("{}{} ({})", list.empty() ? "" : ", ", op, place);
  }
  Fail(Code::kNotFound, "{} needs ops or functions that Capstan does not have: {}", needer, list);
}

void FunctionLibrary::Add(proto::FunctionDef def) {
  AddAll({std::make_shared<proto::FunctionDef>(std::move(def))});
}

void FunctionLibrary::Add(proto::FunctionDefLibrary library) {
  std::vector<std::shared_ptr<const proto::FunctionDef>> defs;
  for (proto::FunctionDef& def : *library.mutable_function()) {
    defs.push_back(std::make_shared<proto::FunctionDef>(std::move(def)));
  }
  const std::lock_guard lock(mutex_);
  AddAll(defs);
  for (const auto& pair : library.gradient()) {
    gradients_.try_emplace(pair.function_name(), pair.gradient_func());
  }
}

void FunctionLibrary::AddAll(const std::vector<std::shared_ptr<const proto::FunctionDef>>& defs) {
  const std::lock_guard lock(mutex_);
  const auto budget = std::make_shared<FillBudget>();
  std::map<std::string, Entry> added;
  for (const auto& def : defs) {
    const std::string& name = def->signature().name();
    Check(!name.empty(), "a function has no name");
    Check(FindOp(name) == nullptr, "function '{}' has the name of an op", name);
    const auto earlier = added.contains(name) ? added.at(name).def : Find(name);
    Check(!earlier || CanonicalBytes(*earlier) == CanonicalBytes(*def),
          "there is already a different function named '{}'", name);
    if (!earlier) added.emplace(name, Entry{def, budget});
  }
  if (!added.empty() && std::exchange(has_errors_, false)) {
    for (auto& [name, entry] : entries_) entry.error.reset();
  }
  entries_.merge(added);
}

void FunctionLibrary::SetGradient(const std::string& function, const std::string& gradient) {
  const std::lock_guard lock(mutex_);
  const auto [entry, is_new] = gradients_.try_emplace(function, gradient);
  Check(entry->second == gradient, "function '{}' already has the gradient '{}'", function,
        entry->second);
  if (is_new) ForgetBuilt();
}

void FunctionLibrary::AddSavedGradient(SavedGradient gradient) {
  const std::lock_guard lock(mutex_);
  saved_gradients_.insert_or_assign(std::string(gradient.op_type), std::move(gradient));
}

void FunctionLibrary::Register(const std::string& name, const proto::FunctionDefLibrary& library) {
  const std::lock_guard lock(mutex_);
  Add(library);
  ++owners_[name];
}

bool FunctionLibrary::Remove(const std::string& name) {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(name);
  if (found == entries_.end()) return false;
  if (--owners_[name] > 0) return true;
  owners_.erase(name);
  const Ref<const Function>& built = found->second.function;
  const bool may_have_callers = built && !built->IsUnique();
  entries_.erase(found);
  gradients_.erase(name);
  if (may_have_callers) ForgetBuilt();
  return true;
}

void FunctionLibrary::ForgetBuilt() {
  for (auto& [name, entry] : entries_) entry = {entry.def, entry.budget};
}

std::vector<std::string> FunctionLibrary::Names() const {
  const std::lock_guard lock(mutex_);
  std::vector<std::string> names;
  names.reserve(entries_.size());
  for (const auto& [name, entry] : entries_) names.push_back(name);
  return names;
}

std::shared_ptr<const proto::FunctionDef> FunctionLibrary::Find(const std::string& name) const {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(name);
  return found != entries_.end() ? found->second.def : nullptr;
}

std::optional<SavedGradient> FunctionLibrary::FindSavedGradient(const std::string& op_type) const {
  const std::lock_guard lock(mutex_);
  const auto found = saved_gradients_.find(op_type);
  return found != saved_gradients_.end() ? std::optional(found->second) : std::nullopt;
}

void FunctionLibrary::ToProto(proto::FunctionDefLibrary* out) const {
  const std::lock_guard lock(mutex_);
  for (const auto& [name, entry] : entries_) *out->add_function() = *entry.def;
  for (const auto& [function, gradient] : gradients_) {
    proto::GradientDef* pair = out->add_gradient();
    pair->set_function_name(function);
    pair->set_gradient_func(gradient);
  }
}

bool FunctionLibrary::Defines(const FunctionRef& ref) const {
  if (const auto* deferred = dynamic_cast<const DeferredFunction*>(ref.body.get())) {
    return deferred->library().get() == this;
  }
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(ref.name);
  return found != entries_.end() && found->second.function.get() == ref.body.get();
}

FunctionRef FunctionLibrary::Deferred(const std::string& name) {
  return {name, New<DeferredFunction>(weak_from_this(), name)};
}

void FunctionLibrary::FindMissingOps(const std::string& name, MissingOps& missing) const {
  const std::lock_guard lock(mutex_);
  std::set<std::string> seen;
  std::vector<const Entry*> pending;
  const auto visit = [&](const std::string& callee, const std::string& place) {
    if (!seen.insert(callee).second) return;
    const auto found = entries_.find(callee);
    if (found == entries_.end()) {
      missing.Add(callee, place);
    } else if (!found->second.function) {
      pending.push_back(&found->second);
    }
  };
  visit(name, "a function");
  while (!pending.empty()) {
    const proto::FunctionDef& def = *pending.back()->def;
    pending.pop_back();
    for (const proto::NodeDef& node : def.node_def()) {
      const std::string place =
          fmt::format("node '{}' of function '{}'", node.name(), def.signature().name());
      if (FindOp(node.op()) == nullptr) visit(node.op(), place);
      for (const proto::AttrEntry& attr : node.attr()) {
        if (attr.key().starts_with('_')) continue;
        if (attr.value().has_func()) visit(attr.value().func().name(), place);
        for (const auto& function : attr.value().list().func()) visit(function.name(), place);
      }
    }
  }
}

void FunctionLibrary::Build(const std::string& name, Entry& entry) {
  const auto check_nesting = [](int64_t nesting) {
    if (nesting < kMaxNesting) return;
    Fail(Code::kResourceExhausted, "functions are nested more than {} deep", kMaxNesting);
  };
  building_.push_back(&entry);
  try {
    check_nesting(std::ssize(building_) - 1);
    RequireStackRoom();
    Ref<const Function> function = ImportFunction(*entry.def, *this, *entry.budget);
    check_nesting(entry.nesting);
    entry.function = std::move(function);
  } catch (Error& error) {
    building_.pop_back();
    error.Prefix(fmt::format("function '{}'", name));
    entry.error = error;
    has_errors_ = true;
    return;
  } catch (...) {
    building_.pop_back();
    throw;
  }
  building_.pop_back();
}

Ref<const Function> FunctionLibrary::Get(const std::string& name) {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(name);
  if (found == entries_.end()) Fail(Code::kNotFound, "there is no function named '{}'", name);
  Entry& entry = found->second;
  if (!entry.function && !entry.error) Build(name, entry);
  if (entry.error) {
    MissingOps missing;
    if (building_.empty()) FindMissingOps(name, missing);
    missing.RequireNone(fmt::format("function '{}'", name));
    throw Error(*entry.error);
  }
  if (!building_.empty()) {
    building_.back()->nesting = std::max(building_.back()->nesting, entry.nesting + 1);
  }
  return entry.function;
}

void FunctionLibrary::Bind(FunctionRef& ref, OnFailure on_failure) {
  if (ref.body) return;
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(ref.name);
  const bool is_recursive =
      found != entries_.end() && std::ranges::count(building_, &found->second) > 0;
  try {
    if (!is_recursive) ref.body = Get(ref.name);
  } catch (const Error& error) {
    const bool unsupported =
        error.code() == Code::kNotFound || error.code() == Code::kUnimplemented;
    if (on_failure == OnFailure::kFail) throw;
    if (on_failure == OnFailure::kDeferIfUnsupported && !unsupported) throw;
  }
  if (!ref.body) ref = Deferred(ref.name);
}

Ref<const Op> FunctionLibrary::PrepareOp(const std::string& type, Attrs attrs,
                                         OnFailure on_failure) {
  const OpDef* def = FindOp(type);
  if (def == nullptr) {
    const auto callee = Find(type);
    if (!callee) {
      Fail(Code::kNotFound, "'{}' is neither an op that Capstan has nor a known function", type);
    }
    FunctionRef ref{type};
    Bind(ref, on_failure);
    std::vector<DType> results;
    for (const auto& arg : callee->signature().output_arg())
      results.push_back(FromProto(arg.type()));
    def = &GetOp(BodyOf(ref) != nullptr && !BodyOf(ref)->stateful() ? "PartitionedCall"
                                                                    : "StatefulPartitionedCall");
    attrs.insert(attrs.begin(), {{"f", ref}, {"Tout", results}, {kDirectCallAttr, true}});
  }
  for (Attr& attr : attrs) {
    if (attr.name.starts_with('_')) continue;
    attr.value = WithFunctions(attr.value, [&](FunctionRef& ref) { Bind(ref, on_failure); });
  }
  return New<Op>(*def, attrs, GradientOf(*def, attrs));
}

Ref<const GradientOverride> FunctionLibrary::GradientOf(const OpDef& def, const Attrs& attrs) {
  const std::lock_guard lock(mutex_);
  const auto bound = [&](const std::string& name) {
    FunctionRef ref{name};
    Bind(ref, OnFailure::kDefer);
    return ref;
  };
  if (def.name.ends_with("PartitionedCall")) {
    const AttrValue* callee = FindAttr(attrs, "f");
    const auto found =
        callee != nullptr ? gradients_.find(callee->get<FunctionRef>().name) : gradients_.end();
    return found != gradients_.end() ? NewFunctionGradient(bound(found->second)) : nullptr;
  }
  const AttrValue* op_type = FindAttr(attrs, kGradientTypeAttr);
  if (op_type == nullptr || def.records_itself) return nullptr;
  const auto found = saved_gradients_.find(op_type->get<std::string>());
  if (found == saved_gradients_.end()) return NewNamedGradient(def, op_type->get<std::string>());
  return NewSavedGradient(found->second, bound(found->second.function),
                          FindAttr(attrs, kHasCapturesAttr) != nullptr);
}

}  // namespace capstan
