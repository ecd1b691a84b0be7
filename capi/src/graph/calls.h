#pragma once

#include <vector>

#include "graph/function.h"

// The ops that run functions, seen alike: a call is a branch op with one branch and no selector.

namespace capstan {

// What a FunctionRef may hold in place of a Function: one that is built when it is first called.
class LazyFunction : public Object {
 public:
  virtual Ref<const Function> Get() const = 0;
};

// The body that `ref` carries, built if it is lazy. Fails with kNotFound if it has only a name.
Ref<const Function> Resolve(const FunctionRef& ref);

enum class CallKind : uint8_t { kNone, kCall, kIf, kCase, kWhile };

CallKind CallKindOf(const Op& op);

// How many inputs come before the functions' arguments.
inline int NumSelectors(CallKind kind) {
  return kind == CallKind::kIf || kind == CallKind::kCase ? 1 : 0;
}

// Then and else, the cases, the callee, or a loop's condition and body.
SmallVector<const FunctionRef*, 2> FunctionsOf(const Op& op);

// The op of that kind on those functions: the stateless form if they all are.
Ref<const Op> PrepareCall(CallKind kind, const std::vector<Ref<const Function>>& functions);

// Runs the function as one op: recorded by the frame's tapes, or added to its trace.
Tensors CallFunction(const Frame& frame, Context& context, const Ref<const Function>& function,
                     TensorSpan arguments);

}  // namespace capstan
