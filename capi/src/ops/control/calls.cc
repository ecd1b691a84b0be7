// The ops that run functions: calls, branches and loops.

#include <algorithm>

#include "compiler/run.h"
#include "graph/control_flow.h"
#include "graph/dependencies.h"
#include "graph/draw_site.h"
#include "graph/gradients/call_gradients.h"
#include "graph/gradients/untaken_paths.h"
#include "ops/op_family.h"
#include "runtime/execute.h"

namespace capstan {
namespace {

void CheckFits(const Function& function, TensorSpan arguments, const ShapeContext& c) {
  function.CheckArguments(arguments);
  Check(function.num_results() == c.num_outputs(), "function '{}' returns {} values, expected {}",
        function.name(), function.num_results(), c.num_outputs());
  for (int i = 0; i < c.num_outputs(); ++i) {
    Check(function.result(i).dtype() == c.output_dtype(i),
          "result {} of function '{}' is {}, expected {}", i, function.name(), function.result(i),
          c.output_dtype(i));
  }
}

void CheckLoopCondition(const Function& condition, TensorSpan arguments) {
  condition.CheckArguments(arguments);
  Check(condition.num_results() == 1, "the condition '{}' must return one value, not {}",
        condition.name(), condition.num_results());
}

void ApplyDeclaredShapes(ShapeContext& c) {
  if (c.op().def().IndexOf("output_shapes") < 0) return;
  const auto& declared = c.attr<std::vector<Shape>>("output_shapes");
  if (std::ssize(declared) != c.num_outputs()) return;
  for (int i = 0; i < c.num_outputs(); ++i) {
    if (const auto merged = Merge(c.output_shape(i), declared[i])) c.SetShape(i, *merged);
  }
}

void BranchShapes(ShapeContext& c) {
  const CallKind kind = CallKindOf(c.op());
  if (kind == CallKind::kCase) c.WithRank(0, 0);
  const TensorSpan arguments = c.inputs().subspan(NumSelectors(kind));
  const auto branches = FunctionsOf(c.op());
  if (std::ranges::all_of(branches, [](const FunctionRef* ref) { return BodyOf(*ref); })) {
    for (size_t k = 0; k < branches.size(); ++k) {
      const Function& branch = *BodyOf(*branches[k]);
      CheckFits(branch, arguments, c);
      for (int i = 0; i < c.num_outputs(); ++i) {
        const int forwarded = branch.ForwardedArgument(i);
        const TensorType type = (forwarded >= 0 ? arguments[forwarded] : branch.result(i)).type();
        c.SetType(i, k == 0 ? type : Join(c.output_type(i), type));
      }
    }
  }
  ApplyDeclaredShapes(c);
}

void LoopShapes(ShapeContext& c) {
  const auto functions = FunctionsOf(c.op());
  if (const Function* condition = BodyOf(*functions[0])) CheckLoopCondition(*condition, c.inputs());
  if (const Function* body = BodyOf(*functions[1])) {
    CheckFits(*body, c.inputs(), c);
    for (int i = 0; i < c.num_outputs(); ++i) {
      const TensorType initial = c.input(i).type();
      c.SetType(i,
                body->ForwardedArgument(i) == i ? initial : Join(initial, body->result(i).type()));
    }
  }
  ApplyDeclaredShapes(c);
}

// Without the tapes if none of them cares, so that the plan may reuse memory.
Frame FrameForBody(const KernelContext& c) {
  // A call with a gradient of its own is recorded whole.
  if (c.frame().tapes.empty() || c.op().gradient_override() != nullptr) return c.frame().Eager();
  // What a stack holds comes in through no input.
  const bool is_recorded = c.frame().Records(c.inputs()) || StackUseOf(c.op(), {}).pops;
  return is_recorded ? c.frame() : c.frame().Eager();
}

void SetResults(const Frame& frame, KernelContext& c, Tensors results) {
  for (int i = 0; i < c.num_outputs(); ++i) {
    // It may be an input, a constant or another result, and every output needs an id of its own.
    if (!results[i].IsSoleReference()) {
      results[i] =
          Execute(frame, c.context(), *Prepare(OpDefOf<"Identity">()), {&results[i], 1})[0];
    }
    c.SetOutput(i, std::move(results[i]));
  }
}

void RunBranch(KernelContext& c) {
  const CallKind kind = CallKindOf(c.op());
  const auto branches = FunctionsOf(c.op());
  const size_t chosen =
      kind == CallKind::kCall ? 0 : ChosenBranch(kind, c.input(0), branches.size());
  const TensorSpan arguments = c.inputs().subspan(NumSelectors(kind));
  const Ref<const Function> function = Resolve(*branches[chosen]);
  CheckFits(*function, arguments, c);
  const RunningCall running(c.op());
  const Frame frame = FrameForBody(c);
  Tensors results =
      RunFunction(*function, frame, c.context(), {arguments.begin(), arguments.end()});

  if (!frame.tapes.empty() && branches.size() > 1) {
    std::vector<IndexSet> possible(c.num_outputs());
    for (const FunctionRef* ref : branches) {
      const Ref<const Function> branch = Resolve(*ref);
      CheckFits(*branch, arguments, c);
      for (int i = 0; i < c.num_outputs(); ++i) possible[i].AddAll(branch->dependencies().Of(i));
    }
    for (int i = 0; i < c.num_outputs(); ++i) {
      results[i] = WithUntakenPaths(frame, results[i], arguments, possible[i],
                                    function->dependencies().Of(i));
    }
  }
  SetResults(frame, c, std::move(results));
}

// For each variable of a loop, the initial values that its gradient reaches after that many trips.
std::vector<IndexSet> ReachedInTrips(const Function& body, int64_t trips) {
  std::vector<IndexSet> reached(body.num_results());
  for (int i = 0; i < body.num_results(); ++i) reached[i].Add(i);
  for (; trips > 0; --trips) {
    std::vector<IndexSet> next(reached.size());
    for (int i = 0; i < body.num_results(); ++i) {
      for (const int source : body.dependencies().Of(i).Members()) next[i].AddAll(reached[source]);
    }
    if (std::ranges::equal(next, reached, {}, &IndexSet::Members, &IndexSet::Members)) break;
    reached = std::move(next);
  }
  return reached;
}

void RunLoop(KernelContext& c) {
  const auto functions = FunctionsOf(c.op());
  const Ref<const Function> condition = Resolve(*functions[0]);
  const Ref<const Function> body = Resolve(*functions[1]);
  CheckLoopCondition(*condition, c.inputs());
  CheckFits(*body, c.inputs(), c);
  const RunningCall running(c.op());
  const Frame frame = FrameForBody(c);
  const Frame unrecorded = frame.Eager();

  Tensors values(c.inputs().begin(), c.inputs().end());
  int64_t trips = 0;
  while (IsTrue(RunFunction(*condition, unrecorded, c.context(), values)[0])) {
    values = RunFunction(*body, frame, c.context(), std::move(values));
    ++trips;
  }
  if (!frame.tapes.empty()) {
    const std::vector<IndexSet> used = ReachedInTrips(*body, trips);
    for (int i = 0; i < c.num_outputs(); ++i) {
      if (body->ForwardedArgument(i) == i) continue;
      IndexSet own;
      own.Add(i);
      values[i] = WithUntakenPaths(frame, values[i], c.inputs(),
                                   body->dependencies().OverTrips(own), used[i]);
    }
  }
  SetResults(frame, c, std::move(values));
}

}  // namespace

CAPSTAN_OP_FAMILY(Call) {
  const auto add = [&](const char* stateful_name, const char* stateless_name, const char* rest,
                       bool is_loop) {
    for (const char* name : {stateful_name, stateless_name}) {
      if (name == nullptr) continue;
      OpBuilder op = ops.Add(std::string(name) + rest);
      op.Shape(is_loop ? LoopShapes : BranchShapes)
          .Kernel(is_loop ? RunLoop : RunBranch)
          .Gradient(Saves::AllInputs(),
                    [is_loop](const Backward& b) {
                      return is_loop ? LoopGradient(b, RunFunction)
                                     : BranchGradient(b, RunFunction);
                    })
          .RecordsItself()
          .Internal();
      if (name == stateful_name) op.Stateful();
    }
  };
  add("StatefulPartitionedCall", "PartitionedCall",
      "(args: Tin) -> (output: Tout) [Tin: list(type) >= 0, Tout: list(type) >= 0, f: func,"
      " config: string = '', config_proto: string = '', executor_type: string = '']",
      false);
  // TensorFlow may join the rows of concurrent calls into one. Here each runs alone.
  add("BatchFunction", nullptr,
      "(in_tensors: Tin, captured_tensors: Tcaptured) -> (out_tensors: Tout) [f: func,"
      " num_batch_threads: int, max_batch_size: int, batch_timeout_micros: int,"
      " max_enqueued_batches: int = 10, allowed_batch_sizes: list(int) = [],"
      " container: string = '', shared_name: string = '', batching_queue: string = '',"
      " low_priority_max_batch_size: int = 0, low_priority_batch_timeout_micros: int = 0,"
      " low_priority_allowed_batch_sizes: list(int) = [],"
      " low_priority_max_enqueued_batches: int = 0,"
      " mixed_priority_policy: string = 'low_priority_padding_with_max_batch_size',"
      " batch_padding_policy: string = 'PAD_UP', Tin: list(type) >= 1,"
      " Tcaptured: list(type) >= 0, Tout: list(type) >= 1,"
      " enable_large_batch_splitting: bool = false]",
      false);
  add("If", "StatelessIf",
      "(cond: Tcond, input: Tin) -> (output: Tout) [Tcond: type, Tin: list(type) >= 0,"
      " Tout: list(type) >= 0, then_branch: func, else_branch: func,"
      " output_shapes: list(shape) = []]",
      false);
  add("Case", "StatelessCase",
      "(branch_index: int32, input: Tin) -> (output: Tout) [Tin: list(type) >= 0,"
      " Tout: list(type) >= 0, branches: list(func) >= 1, output_shapes: list(shape) = []]",
      false);
  add("While", "StatelessWhile",
      "(input: T) -> (output: T) [T: list(type) >= 0, cond: func, body: func,"
      " output_shapes: list(shape) = [], parallel_iterations: int = 10]",
      true);
}

}  // namespace capstan
