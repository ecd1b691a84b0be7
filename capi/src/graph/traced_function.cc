#include "graph/traced_function.h"

#include <algorithm>

#include "core/log.h"
#include "graph/calls.h"
#include "runtime/context.h"
#include "runtime/execute.h"
#include "runtime/masks.h"

namespace capstan {

bool TracedFunction::Parameter::operator==(const Parameter& other) const {
  if (resource || other.resource) {
    return resource && other.resource && resource.id() == other.resource.id();
  }
  return type == other.type && is_masked == other.is_masked;
}

bool TracedFunction::Parameter::IsLike(const Parameter& other) const {
  if (resource || other.resource || kHandle.Contains(type.dtype)) return *this == other;
  return type.dtype == other.type.dtype && type.shape.rank() == other.type.shape.rank() &&
         is_masked == other.is_masked;
}

bool TracedFunction::Variant::IsCurrent() const {
  const uint64_t generation = Setting::Generation();
  if (current_in_generation != generation && !assumptions.Hold()) return false;
  current_in_generation = generation;
  return true;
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

std::vector<Trace::Closure> TracedFunction::closures() {
  std::vector<Parameters> signatures;
  {
    const std::lock_guard lock(mutex_);
    for (const Ref<const Variant>& variant : variants_) {
      if (std::ranges::find(signatures, variant->parameters) == signatures.end()) {
        signatures.push_back(variant->parameters);
      }
    }
  }
  std::vector<Trace::Closure> closures;
  closures.reserve(signatures.size());
  for (Parameters& parameters : signatures) {
    closures.push_back(VariantFor(EmptyFrame(), std::move(parameters))->closure);
  }
  return closures;
}

TracedFunction::Parameters TracedFunction::ParametersFor(TensorSpan inputs) const {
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
    parameters.push_back({type, by_identity ? input : Tensor(), IsMasked(input)});
  }
  return parameters;
}

Ref<const TracedFunction::Variant> TracedFunction::Find(const Parameters& parameters) {
  const auto covers = [](const Parameter& wide, const Parameter& given) {
    return wide.IsLike(given) && wide.type.shape.Covers(given.type.shape);
  };
  const std::lock_guard lock(mutex_);
  const Variant* best = nullptr;
  for (const Ref<const Variant>& variant : variants_) {
    const bool is_exact = variant->parameters == parameters;
    const bool fits = is_exact || (best == nullptr && variant->is_widened &&
                                   std::ranges::equal(variant->parameters, parameters, covers));
    if (!fits || !variant->IsCurrent()) continue;
    best = variant.get();
    if (is_exact) break;
  }
  if (best != nullptr) best->last_use = ++uses_;
  return best;
}

std::optional<TracedFunction::Parameters> TracedFunction::Widened(
    const Parameters& parameters) const {
  const std::lock_guard lock(mutex_);
  if (signature_ || needs_known_shapes_) return std::nullopt;
  Parameters wide = parameters;
  std::vector<const Parameters*> others;
  bool was_widened = false;
  for (const Ref<const Variant>& variant : variants_) {
    const Parameters& other = variant->parameters;
    if (!std::ranges::equal(other, parameters, &Parameter::IsLike)) continue;
    if (std::ranges::none_of(others, [&](const Parameters* seen) { return *seen == other; })) {
      others.push_back(&other);
    }
    was_widened |= variant->is_widened;
    for (size_t i = 0; i < wide.size(); ++i) {
      wide[i].type.shape = Join(wide[i].type.shape, other[i].type.shape);
    }
  }
  const bool has_varied = was_widened || std::ssize(others) >= kMostExactTraces;
  return has_varied && wide != parameters ? std::optional(wide) : std::nullopt;
}

Ref<const TracedFunction::Variant> TracedFunction::VariantFor(const Frame& frame,
                                                              Parameters parameters) {
  Ref<const Variant> variant = Find(parameters);
  std::string obstacle;
  if (std::optional<Parameters> wide = variant ? std::nullopt : Widened(parameters)) {
    try {
      variant = TraceVariant(frame, std::move(*wide), true);
    } catch (const Error& error) {
      obstacle = error.what();
    }
  }
  // If the inputs were at fault and not the unknown lengths, this fails too.
  if (!variant) variant = TraceVariant(frame, std::move(parameters), false);
  if (!obstacle.empty()) {
    needs_known_shapes_ = true;
    Log(LogLevel::kWarning,
        fmt::format("function '{}' is traced for each new shape, since it needs to know it: {}",
                    name_, obstacle));
  }
  variant->assumptions.PassOn();
  variant->undo.PassOn();
  return variant;
}

Ref<const TracedFunction::Variant> TracedFunction::TraceVariant(const Frame& frame,
                                                                Parameters parameters,
                                                                bool is_widened) {
  const auto trace = New<Trace>(frame);
  Tensors arguments;
  for (const Parameter& parameter : parameters) {
    arguments.push_back(parameter.resource ? parameter.resource
                                           : trace->AddArgument(parameter.type));
    if (parameter.is_masked) NoteMaskLost(arguments.back(), "a traced function's argument");
  }
  const auto variant = New<Variant>();
  const Tensors results = [&] {
    const Assumptions::Collector assumptions(variant->assumptions);
    const UndoLog::Collector undo(variant->undo);
    return body_->Call(trace->FrameInside(frame), arguments, "the function");
  }();
  for (size_t i = 0; i < results.size(); ++i) {
    if (IsMasked(results[i])) variant->masked_results.push_back(i);
  }
  variant->parameters = std::move(parameters);
  variant->is_widened = is_widened;
  variant->closure =
      trace->Close(name_, results, jit_compile_ ? Attrs{{"_XlaMustCompile", true}} : Attrs());
  variant->call = PrepareCall(CallKind::kCall, {variant->closure.function});

  Ref<const Variant> evicted;  // Freeing it may call the host, so that waits for the lock's end.
  {
    const std::lock_guard lock(mutex_);
    ++trace_count_;
    variant->last_use = ++uses_;
    // One that captured part of an enclosing trace means nothing outside it.
    if (std::ranges::all_of(variant->closure.captures, &Tensor::has_data)) {
      variants_.push_back(variant);
    }
    if (variants_.size() > kMostKeptTraces) {
      const auto oldest =
          std::ranges::min_element(variants_, {}, [](const auto& kept) { return kept->last_use; });
      evicted = std::move(*oldest);
      variants_.erase(oldest);
    }
  }
  Log(LogLevel::kInfo, fmt::format("traced function '{}'", name_));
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
  const Tensors before = frame.trace ? Tensors() : variant->undo.Snapshot();
  try {
    Tensors results = Execute(frame, Context::Default(), *variant->call, arguments);
    for (const size_t i : variant->masked_results) {
      NoteMaskLost(results[i], "a traced function's result");
    }
    return results;
  } catch (const Error&) {
    variant->undo.Restore(before);
    throw;
  }
}

}  // namespace capstan
