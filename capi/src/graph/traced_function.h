#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "autodiff/callback.h"
#include "graph/trace.h"
#include "graph/undo.h"
#include "runtime/setting.h"

namespace capstan {

// A callback, and the functions traced from it. Each serves the inputs that fit its signature, for
// as long as the settings that its tracing read keep their values.
class TracedFunction final : public Object {
 public:
  // After this many sets of shapes, the dimensions that varied are traced as unknown.
  static constexpr int kMostExactTraces = 8;
  // Beyond this many, the trace that was used longest ago goes.
  static constexpr size_t kMostKeptTraces = 32;

  TracedFunction(Ref<const Callback> body, std::string name, bool jit_compile)
      : body_(std::move(body)), name_(std::move(name)), jit_compile_(jit_compile) {}

  const std::string& name() const { return name_; }
  int trace_count() const;

  // One trace then serves every input that fits. Fails after the first trace.
  void SetSignature(std::vector<TensorType> signature);
  std::optional<std::vector<TensorType>> signature() const;

  Tensors Call(const Frame& frame, TensorSpan inputs);
  // The trace for inputs of these types, made if need be.
  Trace::Closure ClosureFor(const Frame& frame, const std::vector<TensorType>& types);
  // A trace, under the present settings, for each signature so far.
  std::vector<Trace::Closure> closures();

 private:
  // A concrete resource is part of the signature by identity, and reaches the body as a capture.
  struct Parameter {
    TensorType type;
    Tensor resource;
    bool is_masked = false;
    bool operator==(const Parameter& other) const;
    // Whether the two differ in the lengths of dimensions at most.
    bool IsLike(const Parameter& other) const;
  };
  using Parameters = std::vector<Parameter>;

  struct Variant : Object {
    bool IsCurrent() const;

    Parameters parameters;
    Trace::Closure closure;
    Ref<const Op> call;
    Assumptions assumptions;
    UndoLog undo;
    std::vector<size_t> masked_results;
    bool is_widened = false;
    // The lock guards these two.
    mutable uint64_t current_in_generation = UINT64_MAX;
    mutable uint64_t last_use = 0;
  };

  Parameters ParametersFor(TensorSpan inputs) const;
  Ref<const Variant> VariantFor(const Frame& frame, Parameters parameters);
  Ref<const Variant> Find(const Parameters& parameters);
  std::optional<Parameters> Widened(const Parameters& parameters) const;
  Ref<const Variant> TraceVariant(const Frame& frame, Parameters parameters, bool is_widened);

  const Ref<const Callback> body_;
  const std::string name_;
  const bool jit_compile_;
  mutable std::mutex mutex_;
  std::optional<std::vector<TensorType>> signature_;
  std::vector<Ref<const Variant>> variants_;
  int trace_count_ = 0;
  uint64_t uses_ = 0;
  std::atomic<bool> needs_known_shapes_ = false;
};

}  // namespace capstan
