#include "graph/traced_function.h"

#include <algorithm>

#include "core/log.h"
#include "graph/calls.h"
#include "runtime/context.h"
#include "runtime/execute.h"

namespace capstan {
namespace {

constexpr int kManyTraces = 16;

}  // namespace

bool TracedFunction::Parameter::operator==(const Parameter& other) const {
  if (resource || other.resource) {
    return resource && other.resource && resource.id() == other.resource.id();
  }
  return type == other.type;
}

int TracedFunction::trace_count() const {
  const std::lock_guard lock(mutex_);
  return trace_count_;
}

void TracedFunction::SetSignature(std::vector<TensorType> signature) {
  const std::lock_guard lock(mutex_);
  if (trace_count_ > 0) {
    Fail(Code::kFailedPrecondition, "function '{}' is already traced, so its signature is final",
         name_);
  }
  signature_ = std::move(signature);
}

std::optional<std::vector<TensorType>> TracedFunction::signature() const {
  const std::lock_guard lock(mutex_);
  return signature_;
}

std::vector<Trace::Closure> TracedFunction::closures() const {
  const std::lock_guard lock(mutex_);
  std::vector<Trace::Closure> closures;
  closures.reserve(variants_.size());
  for (const Ref<const Variant>& variant : variants_) closures.push_back(variant->closure);
  return closures;
}

std::vector<TracedFunction::Parameter> TracedFunction::ParametersFor(TensorSpan inputs) const {
  const std::optional<std::vector<TensorType>> fixed = signature();
  if (fixed) {
    Check(fixed->size() == inputs.size(), "function '{}' takes {} inputs, got {}", name_,
          fixed->size(), inputs.size());
  }
  std::vector<Parameter> parameters;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Tensor& input = inputs[i];
    const TensorType type = fixed ? (*fixed)[i] : input.type();
    Check(type.dtype == input.dtype() && type.shape.IsCompatibleWith(input.shape()),
          "input {} of function '{}' must be {}, got {}", i, name_, type, input);
    const bool by_identity = input.dtype() == DType::kResource && input.has_data();
    parameters.push_back({type, by_identity ? input : Tensor()});
  }
  return parameters;
}

Ref<const TracedFunction::Variant> TracedFunction::VariantFor(const Frame& frame,
                                                              std::vector<Parameter> parameters) {
  {
    const std::lock_guard lock(mutex_);
    for (const Ref<const Variant>& variant : variants_) {
      if (variant->parameters == parameters) return variant;
    }
  }
  const auto trace = New<Trace>(frame);
  Tensors arguments;
  for (const Parameter& parameter : parameters) {
    arguments.push_back(parameter.resource ? parameter.resource
                                           : trace->AddArgument(parameter.type));
  }
  const Tensors results = body_->Call(trace->FrameInside(frame), arguments, "the function");
  const auto variant = New<Variant>();
  variant->parameters = std::move(parameters);
  variant->closure =
      trace->Close(name_, results, jit_compile_ ? Attrs{{"_XlaMustCompile", true}} : Attrs());
  variant->call = PrepareCall(CallKind::kCall, {variant->closure.function});

  std::unique_lock lock(mutex_);
  const int count = ++trace_count_;
  // One that captured part of an enclosing trace means nothing outside it.
  if (std::ranges::all_of(variant->closure.captures, &Tensor::has_data))
    variants_.push_back(variant);
  lock.unlock();
  Log(LogLevel::kInfo, fmt::format("traced function '{}'", name_));
  if (count == kManyTraces) {
    Log(LogLevel::kWarning,
        fmt::format("function '{}' has been traced {} times; a signature with unknown dimensions "
                    "would trace it once",
                    name_, count));
  }
  return variant;
}

Trace::Closure TracedFunction::ClosureFor(const Frame& frame,
                                          const std::vector<TensorType>& types) {
  std::vector<Parameter> parameters(types.size());
  for (size_t i = 0; i < types.size(); ++i) parameters[i].type = types[i];
  return VariantFor(frame, std::move(parameters))->closure;
}

Tensors TracedFunction::Call(const Frame& frame, TensorSpan inputs) {
  const Ref<const Variant> variant = VariantFor(frame, ParametersFor(inputs));
  Tensors arguments;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!variant->parameters[i].resource) arguments.push_back(inputs[i]);
  }
  arguments.append(variant->closure.captures);
  return Execute(frame, Context::Default(), *variant->call, arguments);
}

}  // namespace capstan
