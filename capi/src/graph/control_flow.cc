#include "graph/control_flow.h"

#include <algorithm>
#include <unordered_set>

#include "cpu/elementwise/convert.h"
#include "graph/trace.h"
#include "runtime/context.h"
#include "runtime/execute.h"
#include "runtime/masks.h"

namespace capstan {
namespace {

// A traced callback whose function is not made yet, since its siblings' captures are still unknown.
struct OpenTrace {
  Ref<Trace> trace;
  Tensors results;
  std::vector<size_t> masked_results = {};
};

OpenTrace TraceCallback(const Frame& frame, const Callback& callback,
                        const std::vector<TensorType>& types, const char* role,
                        TensorSpan initial_values = {}) {
  OpenTrace open{New<Trace>(frame), {}};
  Tensors arguments;
  for (const TensorType& type : types) arguments.push_back(open.trace->AddArgument(type));
  for (size_t i = 0; i < initial_values.size(); ++i) {
    if (IsMasked(initial_values[i])) NoteMaskLost(arguments[i], "a traced loop");
  }
  open.results = callback.Call(open.trace->FrameInside(frame), arguments, role);
  for (size_t i = 0; i < open.results.size(); ++i) {
    if (IsMasked(open.results[i])) open.masked_results.push_back(i);
  }
  for (Tensor& result : open.results) result = open.trace->Substitute(result);
  return open;
}

Tensors AllCaptures(std::span<const OpenTrace> traces) {
  Tensors captures;
  std::unordered_set<uint64_t> seen;
  for (const OpenTrace& open : traces) {
    for (const Tensor& capture : open.trace->captures()) {
      if (seen.insert(capture.id()).second) captures.push_back(capture);
    }
  }
  return captures;
}

void CheckAgree(TensorSpan wanted, std::string_view wanted_from, TensorSpan got,
                std::string_view got_from) {
  Check(got.size() == wanted.size(), "{} has {} values, but {} has {}", wanted_from, wanted.size(),
        got_from, got.size());
  for (size_t i = 0; i < got.size(); ++i) {
    Check(got[i].dtype() == wanted[i].dtype(), "value {} is {} in {}, but {} in {}", i, wanted[i],
          wanted_from, got[i], got_from);
  }
}

void CheckTrip(TensorSpan before, TensorSpan after) {
  CheckAgree(before, "the input of While", after, "the result of its body");
}

const Tensor& OnlyCondition(const Tensors& results) {
  Check(results.size() == 1, "While: the condition must give one value, got {}", results.size());
  CheckCondition(results[0], "While");
  return results[0];
}

Tensors RunLoop(const Frame& frame, const Callback& condition, const Callback& body,
                Tensors values) {
  while (IsTrue(OnlyCondition(condition.Call(frame, values, "the loop's condition")))) {
    Tensors next = body.Call(frame, values, "the loop's body");
    CheckTrip(values, next);
    values = std::move(next);
  }
  return values;
}

// Traces the body until its results fit `types`, which it loosens as it goes.
OpenTrace TraceBody(const Frame& frame, const Callback& body, TensorSpan initial_values,
                    std::vector<TensorType>& types) {
  while (true) {
    OpenTrace open = TraceCallback(frame, body, types, "the loop's body", initial_values);
    CheckTrip(initial_values, open.results);
    std::vector<TensorType> joined(types.size());
    for (size_t i = 0; i < types.size(); ++i) joined[i] = Join(types[i], open.results[i].type());
    if (joined == types) return open;
    types = std::move(joined);
  }
}

}  // namespace

void CheckCondition(const Tensor& condition, const char* op) {
  Check(condition.dtype() == DType::kBool && condition.rank() <= 0,
        "{}: the condition must be a bool scalar, got {}", op, condition);
}

bool IsTrue(const Tensor& condition) {
  RequireData(condition);
  if (condition.rank() > 0) return condition.size() > 0;
  if (condition.dtype() == DType::kString) return !condition.ToStringView().empty();
  Check(kPlain.Contains(condition.dtype()), "{} cannot be a condition", condition);
  bool truth = false;
  cpu::Convert(condition.dtype(), condition.raw(), DType::kBool, &truth, 1);
  return truth;
}

size_t ChosenBranch(CallKind kind, const Tensor& selector, size_t num_branches) {
  if (kind == CallKind::kIf) return IsTrue(selector) ? 0 : 1;
  RequireData(selector);
  const int64_t index = selector.ToInt();
  return index < 0 || std::cmp_greater_equal(index, num_branches) ? num_branches - 1 : index;
}

Tensors Branch(const Frame& frame, CallKind kind, const Tensor& selector,
               const std::vector<Ref<const Callback>>& branches) {
  Check(!branches.empty(), "Case: there must be at least one branch");
  if (!frame.trace) {
    return branches[ChosenBranch(kind, selector, branches.size())]->Call(frame, {}, "the branch");
  }
  const auto name_of = [&](size_t i) {
    if (kind == CallKind::kCase) return fmt::format("branch {} of Case", i);
    return fmt::format("the {} branch of If", i == 0 ? "true" : "false");
  };
  std::vector<OpenTrace> traces;
  for (size_t i = 0; i < branches.size(); ++i) {
    traces.push_back(TraceCallback(frame, *branches[i], {}, "a branch"));
    CheckAgree(traces[0].results, name_of(0), traces[i].results, name_of(i));
  }
  const Tensors captures = AllCaptures(traces);
  std::vector<Ref<const Function>> functions(traces.size());
  for (size_t i = 0; i < traces.size(); ++i) {
    functions[i] = traces[i].trace->Finish("branch", traces[i].results, captures);
  }
  Tensors inputs = {selector};
  inputs.append(captures);
  Tensors outputs = Execute(frame, Context::Default(), *PrepareCall(kind, functions), inputs);
  for (const OpenTrace& open : traces) {
    for (const size_t i : open.masked_results) NoteMaskLost(outputs[i], "a traced branch");
  }
  return outputs;
}

Tensors Loop(const Frame& frame, const Callback& condition, const Callback& body,
             TensorSpan initial_values) {
  Tensors values(initial_values.begin(), initial_values.end());
  if (!frame.trace) return RunLoop(frame, condition, body, std::move(values));

  std::vector<TensorType> types(values.size());
  std::ranges::transform(values, types.begin(), &Tensor::type);
  OpenTrace traces[2];
  auto& [test, trip] = traces;
  trip = TraceBody(frame, body, values, types);
  test = TraceCallback(frame, condition, types, "the loop's condition", initial_values);
  OnlyCondition(test.results);

  // Captures become loop variables that the body hands on unchanged.
  const Tensors captures = AllCaptures(traces);
  trip.results.append(captures);
  values.append(captures);
  const auto op =
      PrepareCall(CallKind::kWhile, {test.trace->Finish("cond", test.results, captures),
                                     trip.trace->Finish("body", trip.results, captures)});
  Tensors outputs = Execute(frame, Context::Default(), *op, values);
  outputs.resize(initial_values.size());
  for (const size_t i : trip.masked_results) NoteMaskLost(outputs[i], "a traced loop");
  return outputs;
}

}  // namespace capstan
