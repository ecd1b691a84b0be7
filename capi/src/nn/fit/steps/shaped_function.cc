#include "nn/fit/steps/shaped_function.h"

#include <algorithm>

#include "core/log.h"
#include "runtime/call.h"

namespace capstan::nn::fit {

Signature SignatureOf(TensorSpan tensors) {
  Signature signature;
  signature.reserve(tensors.size());
  for (const Tensor& tensor : tensors) signature.push_back({tensor.dtype(), tensor.shape()});
  return signature;
}

const Signature& ShapeChoices::For(TensorSpan inputs) {
  const auto is_like = [](const TensorType& type, const Tensor& input) {
    return type.dtype == input.dtype() && type.shape.rank() == input.rank();
  };
  const auto covers = [](const TensorType& type, const Tensor& input) {
    return type.dtype == input.dtype() && type.shape.Covers(input.shape());
  };
  for (const Signature& signature : chosen_) {
    if (std::ranges::equal(signature, inputs, covers)) return signature;
  }
  Signature added = SignatureOf(inputs);
  if (std::ssize(chosen_) >= TracedFunction::kMostExactTraces) {
    for (const Signature& other : chosen_) {
      if (!std::ranges::equal(other, inputs, is_like)) continue;
      for (size_t i = 0; i < added.size(); ++i) added[i] = Join(added[i], other[i]);
    }
  }
  return chosen_.emplace_back(std::move(added));
}

ShapedFunction::ShapedFunction(const char* name, const Plan& plan, Body body, bool is_not_worth_it)
    : name_(name),
      is_eager_(plan.settings.eager || is_not_worth_it),
      body_(NewCallback([&plan, body = std::move(body)](Invocation& call) {
        call.results = body(call.inputs);
        if (plan.cleanup) plan.cleanup();
      })) {}

Tensors ShapedFunction::Call(const Frame& frame, TensorSpan inputs) {
  if (is_eager_) return body_->Call(frame, inputs, name_);
  Ref<TracedFunction> function = FunctionFor(frame, choices_.For(inputs));
  if (!function) function = FunctionFor(frame, SignatureOf(inputs));
  return function->Call(frame, inputs);
}

Ref<TracedFunction> ShapedFunction::FunctionFor(const Frame& frame, const Signature& signature) {
  const auto found = std::ranges::find(traced_, signature, &Traced::signature);
  if (found != traced_.end()) return found->function;

  Ref<TracedFunction> function = New<TracedFunction>(body_, name_, true);
  function->SetSignature(signature);
  if (!std::ranges::all_of(signature, &Shape::IsFullyKnown, &TensorType::shape)) {
    try {
      function->ClosureFor(frame, signature);
    } catch (const Error& error) {
      // If the batch was at fault and not the unknown lengths, its exact trace fails too.
      if (error.code() == Code::kCancelled) throw;
      Log(LogLevel::kWarning,
          fmt::format("'{}' is traced for each new shape, since the model needs to know it: {}",
                      name_, error.what()));
      function = nullptr;
    }
  }
  traced_.push_back({signature, function});
  if (traced_.size() > TracedFunction::kMostKeptTraces) {
    traced_.erase(
        std::ranges::find_if(traced_, [](const Traced& each) { return !!each.function; }));
  }
  return function;
}

Tensors ResultsAlone(const ShapedFunction::Body& body, TensorSpan inputs) {
  const Frame& outer = CurrentFrame();
  if (!outer.trace) return body(inputs);
  const auto trace = New<Trace>(outer);
  Tensors results;
  {
    Tensors arguments;
    for (const Tensor& input : inputs) arguments.push_back(trace->AddArgument(input.type()));
    const Frame inside = trace->FrameInside(outer);
    const FrameScope scope(inside);
    results = body(arguments);
  }
  const auto [function, captures] = trace->Close("results", results);
  const std::vector<Function::Instruction>& instructions = function->instructions();

  std::vector<bool> is_needed(function->num_values());
  for (const int result : function->results()) is_needed[result] = true;
  std::vector<const Function::Instruction*> needed;
  for (auto each = instructions.rbegin(); each != instructions.rend(); ++each) {
    const auto outputs = is_needed.begin() + each->first_output;
    if (std::count(outputs, outputs + each->num_outputs, true) == 0) continue;
    for (const int input : each->inputs) is_needed[input] = true;
    needed.push_back(&*each);
  }

  std::vector<Tensor> values(inputs.begin(), inputs.end());
  values.insert(values.end(), captures.begin(), captures.end());
  values.resize(function->num_values());
  for (auto each = needed.rbegin(); each != needed.rend(); ++each) {
    Tensors operands;
    for (const int input : (*each)->inputs) operands.push_back(values[input]);
    std::ranges::copy(CallAll(*(*each)->op, operands), values.begin() + (*each)->first_output);
  }
  results.clear();
  for (const int result : function->results()) results.push_back(values[result]);
  return results;
}

}  // namespace capstan::nn::fit
