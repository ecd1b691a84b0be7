#pragma once

#include <deque>

#include "graph/traced_function.h"
#include "nn/fit/archive.h"
#include "nn/fit/plan.h"

namespace capstan::nn::fit {

using Signature = std::vector<TensorType>;

Signature SignatureOf(TensorSpan tensors);

// Which trace serves which shapes. Plans for exact and for unknown lengths may round differently,
// so this is part of a run's state, and not left to TracedFunction.
class ShapeChoices {
 public:
  // The first few sets of shapes are exact. After those, the lengths that varied are unknown.
  const Signature& For(TensorSpan inputs);

  void Visit(Archive& archive) { archive(chosen_); }

 private:
  std::vector<Signature> chosen_;
};

// A body that is traced and compiled for each signature that its choices give.
class ShapedFunction {
 public:
  using Body = std::function<Tensors(TensorSpan)>;

  // The body runs as it is if the plan asks for that, or if tracing `is_not_worth_it`.
  ShapedFunction(const char* name, const Plan& plan, Body body, bool is_not_worth_it = false);

  Tensors Call(const Frame& frame, TensorSpan inputs);

  ShapeChoices& choices() { return choices_; }

 private:
  struct Traced {
    Signature signature;
    Ref<TracedFunction> function;  // Null if the body needs lengths that the signature lacks.
  };

  Ref<TracedFunction> FunctionFor(const Frame& frame, const Signature& signature);

  const char* name_;
  const bool is_eager_;
  const Ref<const Callback> body_;
  ShapeChoices choices_;
  std::deque<Traced> traced_;
};

// Runs, in the current frame, only the ops of `body` that its results are computed from. Effects
// that lead to no result, such as moving a statistic, are left out.
Tensors ResultsAlone(const ShapedFunction::Body& body, TensorSpan inputs);

}  // namespace capstan::nn::fit
