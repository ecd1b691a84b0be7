#include "graph/calls.h"

#include <algorithm>

#include "runtime/execute.h"

namespace capstan {

Ref<const Function> Resolve(const FunctionRef& ref) {
  if (const Function* function = BodyOf(ref)) return function;
  if (const auto* lazy = dynamic_cast<const LazyFunction*>(ref.body.get())) return lazy->Get();
  Fail(Code::kNotFound, "there is no function named '{}'", ref.name);
}

CallKind CallKindOf(const Op& op) {
  if (!op.def().records_itself) return CallKind::kNone;
  const std::string& name = op.name();
  if (name.ends_with("PartitionedCall") || name == "BatchFunction") return CallKind::kCall;
  if (name.ends_with("If")) return CallKind::kIf;
  if (name.ends_with("Case")) return CallKind::kCase;
  return name.ends_with("While") ? CallKind::kWhile : CallKind::kNone;
}

SmallVector<const FunctionRef*, 2> FunctionsOf(const Op& op) {
  SmallVector<const FunctionRef*, 2> functions;
  for (int i = 0; i < std::ssize(op.def().attrs); ++i) {
    const AttrValue& value = op.attr_at(i);
    if (value.kind() == AttrKind::kFunction) functions.push_back(&value.get<FunctionRef>());
    if (value.kind() != AttrKind::kFunctionList) continue;
    for (const FunctionRef& ref : value.get<std::vector<FunctionRef>>()) functions.push_back(&ref);
  }
  return functions;
}

Ref<const Op> PrepareCall(CallKind kind, const std::vector<Ref<const Function>>& functions) {
  const bool stateful = std::ranges::any_of(functions, [](const auto& f) { return f->stateful(); });
  std::vector<FunctionRef> refs(functions.size());
  std::ranges::transform(functions, refs.begin(), RefTo);
  const Attr results{"Tout", functions[0]->ResultDTypes()};
  switch (kind) {
    case CallKind::kIf:
      return Prepare(stateful ? "If" : "StatelessIf",
                     {results, {"then_branch", refs[0]}, {"else_branch", refs[1]}});
    case CallKind::kCase:
      return Prepare(stateful ? "Case" : "StatelessCase", {results, {"branches", refs}});
    case CallKind::kWhile:
      return Prepare(stateful ? "While" : "StatelessWhile", {{"cond", refs[0]}, {"body", refs[1]}});
    default:
      return Prepare(stateful ? "StatefulPartitionedCall" : "PartitionedCall",
                     {results, {"f", refs[0]}});
  }
}

Tensors CallFunction(const Frame& frame, Context& context, const Ref<const Function>& function,
                     TensorSpan arguments) {
  return Execute(frame, context, *PrepareCall(CallKind::kCall, {function}), arguments);
}

}  // namespace capstan
