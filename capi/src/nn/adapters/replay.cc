#include "nn/adapters/replay.h"

#include <algorithm>

#include "graph/control_flow.h"
#include "graph/dependencies.h"
#include "graph/draw_site.h"
#include "runtime/debug/scopes.h"
#include "runtime/variable.h"

namespace capstan::nn {
namespace {

Tensors ReplayBody(const Function& function, const Frame& frame, Context& context, Tensors values) {
  RequireStackRoom();
  function.CheckArguments(values);
  std::vector<int> uses_left(function.num_values());
  for (const Function::Instruction& instruction : function.instructions()) {
    for (const int input : instruction.inputs) ++uses_left[input];
  }
  for (const int result : function.results()) ++uses_left[result];

  values.resize(function.num_values());
  const auto take = [&](int value) {
    return --uses_left[value] == 0 ? std::move(values[value]) : values[value];
  };
  debug::InstructionScope scope(frame);
  for (const Function::Instruction& instruction : function.instructions()) {
    scope.MoveTo(instruction.origin);
    Tensors inputs;
    for (const int input : instruction.inputs) inputs.push_back(take(input));
    Tensors outputs = scope.Run([&] {
      return AtNode(instruction.name,
                    [&] { return ExecuteAdapted(frame, context, *instruction.op, inputs); });
    });
    Check(std::ssize(outputs) == instruction.num_outputs, "node '{}' gave {} values, expected {}",
          instruction.name, outputs.size(), instruction.num_outputs);
    for (int i = 0; i < instruction.num_outputs; ++i) {
      // An adapter is found only by a handle that is not symbolic.
      const int forwarded = ForwardedInput(*instruction.op, i);
      const bool keeps_handle = forwarded >= 0 && AdapterOf(inputs[forwarded]);
      values[instruction.first_output + i] =
          keeps_handle ? inputs[forwarded] : std::move(outputs[i]);
    }
  }
  Tensors results;
  for (const int result : function.results()) results.push_back(take(result));
  return results;
}

Tensors ReplayBranch(const Frame& frame, Context& context, const Op& op, TensorSpan inputs) {
  std::vector<Ref<const Callback>> branches;
  for (const FunctionRef* branch : FunctionsOf(op)) {
    branches.push_back(NewCallback([&context, branch, inputs](Invocation& call) {
      call.results =
          ReplayBody(*Resolve(*branch), call.frame, context, {inputs.begin() + 1, inputs.end()});
    }));
  }
  return Branch(frame, CallKindOf(op), inputs[0], branches);
}

// The handles of variables that the body hands on are captured, and the rest goes round the loop.
Tensors ReplayLoop(const Frame& frame, Context& context, const Op& op, TensorSpan inputs) {
  const Ref<const Function> condition = Resolve(*FunctionsOf(op)[0]);
  const Ref<const Function> body = Resolve(*FunctionsOf(op)[1]);
  Check(body->num_results() == std::ssize(inputs), "the body '{}' returns {} values, expected {}",
        body->name(), body->num_results(), inputs.size());
  std::vector<int> carried;
  for (int i = 0; i < body->num_results(); ++i) {
    const bool is_variable = inputs[i].dtype() == DType::kResource && inputs[i].has_data();
    if (is_variable && body->ForwardedArgument(i) == i) continue;
    if (AdapterOf(inputs[i])) {
      Fail(Code::kUnimplemented, "'{}' has an adapter, and the loop '{}' swaps it for another",
           Variable::Of(inputs[i]).name(), body->name());
    }
    carried.push_back(i);
  }
  const auto only_carried = [&](TensorSpan all) {
    Tensors some;
    for (const int i : carried) some.push_back(all[i]);
    return some;
  };
  const auto with_handles = [&](TensorSpan some) {
    Tensors all(inputs.begin(), inputs.end());
    for (size_t i = 0; i < carried.size(); ++i) all[carried[i]] = some[i];
    return all;
  };
  const Ref<const Callback> test = NewCallback([&](Invocation& call) {
    call.results = ReplayBody(*condition, call.frame, context, with_handles(call.inputs));
  });
  const Ref<const Callback> trip = NewCallback([&](Invocation& call) {
    call.results = only_carried(ReplayBody(*body, call.frame, context, with_handles(call.inputs)));
  });
  return with_handles(Loop(frame, *test, *trip, only_carried(inputs)));
}

}  // namespace

bool LacksAdapters(TensorSpan inputs) {
  return std::ranges::any_of(inputs, [&](const Tensor& input) {
    const Ref<const Adapter> adapter = AdapterOf(input);
    return adapter && !adapter->IsAmong(inputs);
  });
}

Tensors ReplayCall(const Frame& frame, Context& context, const Op& op, TensorSpan inputs) {
  const CallKind kind = CallKindOf(op);
  bool has_some_inside = false;
  for (const Tensor& input : inputs) {
    if (const Ref<const Adapter> adapter = AdapterOf(input)) {
      has_some_inside |= adapter->IsAmong(inputs);
    }
  }
  if (has_some_inside) {
    Fail(Code::kFailedPrecondition,
         "function '{}' was traced with only some of the adapters that its weights have now: trace "
         "it again",
         FunctionsOf(op)[0]->name);
  }
  if (kind == CallKind::kNone || op.gradient_override() != nullptr) {
    Fail(Code::kUnimplemented, "an adapter cannot reach a weight in '{}', since {} runs it{}",
         FunctionsOf(op)[0]->name, op.name(),
         kind == CallKind::kNone ? "" : " with a gradient of its own");
  }
  const RunningCall running(op);
  if (kind == CallKind::kWhile) return ReplayLoop(frame, context, op, inputs);
  if (kind != CallKind::kCall) return ReplayBranch(frame, context, op, inputs);
  return ReplayBody(*Resolve(*FunctionsOf(op)[0]), frame, context, {inputs.begin(), inputs.end()});
}

}  // namespace capstan::nn
