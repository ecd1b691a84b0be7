#include "session/session.h"

#include <algorithm>

#include "compiler/run.h"
#include "formats/tensorflow/graph_def/nodes.h"
#include "graph/dataflow/dataflow.h"
#include "ops/lookup/table.h"
#include "runtime/execute.h"
#include "session/lowering.h"

namespace capstan {
namespace {

std::vector<int64_t> KeyOf(const Graph& graph, const RunSpec& spec) {
  std::vector<int64_t> key = {std::ssize(spec.feeds), std::ssize(spec.fetches)};
  const auto add = [&](Endpoint output) {
    Check(output.node != nullptr, "a feed, fetch or target has no node");
    Check(output.node->graph == &graph, "node '{}' is not of the session's graph",
          output.node->name);
    key.push_back(int64_t{output.node->id} << 32 | static_cast<uint32_t>(output.index));
  };
  for (const Endpoint feed : spec.feeds) add(feed);
  for (const Endpoint fetch : spec.fetches) add(fetch);
  for (const Node* target : spec.targets) add({target});
  return key;
}

// Before anything runs, so that a run which cannot finish has no effect.
void RequireSupported(const Function& function, FunctionLibrary& library) {
  MissingOps missing;
  const Function::Instruction* unsupported = nullptr;
  std::vector<std::string> deferred;
  for (const Function::Instruction& instruction : function.instructions()) {
    if (instruction.op->name() == kUnsupportedOp) {
      const std::string& type = OpTypeOf(*instruction.op);
      if (FindOp(type) == nullptr) missing.Add(type, fmt::format("node '{}'", instruction.name));
      if (unsupported == nullptr) unsupported = &instruction;
    }
    for (int i = 0; i < std::ssize(instruction.op->def().attrs); ++i) {
      for (const FunctionRef* ref : FunctionRefsIn(instruction.op->attr_at(i))) {
        if (BodyOf(*ref) == nullptr && library.Defines(*ref)) deferred.push_back(ref->name);
      }
    }
  }
  for (const std::string& name : deferred) library.FindMissingOps(name, missing);
  missing.RequireNone("this run");
  if (unsupported != nullptr) {
    Fail(Code::kUnimplemented, "{}", unsupported->op->attr<std::string>("reason"));
  }
  for (const std::string& name : deferred) library.Get(name);
}

void RequireAsAssumed(const Tensor& assumed, const Tensor& fed) {
  const std::string& name = assumed.symbol()->name;
  Check(assumed.shape().IsCompatibleWith(fed.shape()),
        "'{}' was {} when this run's gradients were added, so it cannot be fed {}", name, assumed,
        fed);
  const Tensor* value = assumed.Known();
  if (value == nullptr || value->dtype() != fed.dtype() || !kIndex.Contains(fed.dtype())) return;
  Check(value->ToInts() == fed.ToInts(),
        "'{}' was a constant when this run's gradients were added, so it cannot be fed other "
        "integers: make it a placeholder",
        name);
}

// The dtype of such an output is a guess, and no op that can run depends on it.
bool IsUnreadOutputOfMissingOp(const DefGraph& graph, Endpoint output) {
  const auto is_missing = [](Endpoint each) { return each.node->op->name() == kUnsupportedOp; };
  return is_missing(output) && std::ranges::all_of(graph.ConsumersOf(output), is_missing);
}

Tensor NamedResourceOf(const Op& op, const std::string& name, Context& context) {
  Attrs attrs = GivenAttrs(op);
  attrs.insert(attrs.begin(), {"shared_name", name});
  const std::string maker = op.name() + (op.def().outputs[0].is_ref ? "V2" : "");
  return Execute(EmptyFrame(), context, *Prepare(maker, attrs), {})[0];
}

}  // namespace

Ref<Session::State> Session::OpenState() {
  const std::lock_guard lock(mutex_);
  if (!state_) Fail(Code::kCancelled, "the session has been closed");
  return state_;
}

void Session::Close() {
  Ref<State> closed;  // Freed after the lock: that may call the host's deallocators.
  const std::lock_guard lock(mutex_);
  std::swap(closed, state_);
  if (closed) closed->closing->Cancel();
}

Tensor Session::ResourceOf(const Node& node) {
  const Op& op = *graph_->Latest(node).op;
  Check(IsSessionResource(op), "node '{}' is not a variable or a table", node.name);
  const auto& shared_name = op.attr<std::string>("shared_name");
  const std::string& name = shared_name.empty() ? node.name : shared_name;
  const Ref<State> state = OpenState();
  if (Table::IsMadeBy(op.name())) {
    Tensors keys;
    for (const Endpoint input : graph_->Latest(node).inputs) {
      const Tensor key = graph_->TensorOf(input);
      Check(key.Known() != nullptr, "the special keys of the table '{}' must be constants",
            node.name);
      keys.push_back(*key.Known());
    }
    return Table::Make(op, keys, name, *state);
  }
  if (MakesNamedResource(op)) return NamedResourceOf(op, name, *state);
  Attrs attrs = GivenAttrs(op);
  attrs.insert(attrs.begin(), {"shared_name", name});
  const std::lock_guard lock(mutex_);
  Tensor& handle = state->handles[{op.attr<std::string>("container"), name}];
  if (!handle) handle = Execute(EmptyFrame(), *state, *Prepare("VarHandleOp", attrs), {})[0];
  return handle;
}

Session::Prepared Session::PlanFor(const RunSpec& spec) {
  const Ref<State> state = OpenState();
  std::vector<int64_t> key = KeyOf(*graph_, spec);
  {
    const std::lock_guard lock(mutex_);
    const auto found = state->plans.find(key);
    if (found != state->plans.end()) return found->second;
  }
  FunctionSpec wanted{"session_run", spec.feeds, spec.fetches, spec.targets};
  wanted.runs_fed_nodes = true;
  for (const Endpoint feed : spec.feeds) {
    wanted.argument_names.push_back(fmt::format("{}:{}", feed.node->name, feed.index));
  }
  const Ref<const Function> pruned = PruneWithLoops(*graph_, std::move(wanted));
  RequireSupported(*pruned, *graph_->library());
  Trace::Closure closure = WithVariablesCaptured(
      pruned, [&](const std::string& name) { return ResourceOf(*graph_->Find(name)); });
  closure.function = WithDataflowWrapped(closure.function);
  const bool has_gradients =
      std::ranges::any_of(pruned->instructions(), [&](const Function::Instruction& instruction) {
        return graph_->IsGradient(*graph_->Find(instruction.name));
      });
  const std::lock_guard lock(mutex_);
  return state->plans.try_emplace(std::move(key), Prepared{closure, has_gradients}).first->second;
}

Tensors Session::Run(const RunSpec& spec, TensorSpan feed_values, const Frame& caller) {
  const auto [closure, has_gradients] = PlanFor(spec);
  for (size_t i = 0; has_gradients && i < feed_values.size(); ++i) {
    RequireAsAssumed(graph_->TensorOf(spec.feeds[i]), feed_values[i]);
  }
  Tensors arguments(feed_values.begin(), feed_values.end());
  std::vector<size_t> set_aside;
  for (size_t i = 0; i < feed_values.size(); ++i) {
    const DType assumed = closure.function->value(static_cast<int>(i)).dtype();
    if (feed_values[i] && feed_values[i].dtype() != assumed &&
        IsUnreadOutputOfMissingOp(*graph_, spec.feeds[i])) {
      arguments[i] = Tensor::Zeros(assumed, Shape{0});
      set_aside.push_back(i);
    }
  }
  arguments.append(closure.captures);
  const ScopeHold hold(nullptr);
  const Ref<State> state = OpenState();
  const Frame frame{.resources = hold.scope(),
                    .cancellation = Either(caller.cancellation, state->closing),
                    .bfloat16_products = caller.bfloat16_products,
                    .monitor = caller.monitor};
  Tensors results = RunFunction(*closure.function, frame, *state, std::move(arguments));
  for (const size_t feed : set_aside) {
    for (size_t i = 0; i < results.size(); ++i) {
      if (spec.fetches[i] == spec.feeds[feed]) results[i] = feed_values[feed];
    }
  }
  return results;
}

}  // namespace capstan
