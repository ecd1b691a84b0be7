#pragma once

#include "nn/fit/reports/meter.h"
#include "nn/fit/steps/scorer.h"
#include "nn/fit/steps/shaped_function.h"

// The passes that train nothing. See capstan/fit.h.

namespace capstan::nn::fit {

// Scores a source again and again, with the same traces.
class Evaluator {
 public:
  Evaluator(const Plan& plan, const Source& source, const Ranks& ranks);

  // Every rank must call it.
  Figures Run(const Frame& frame, uint64_t seed, Meter& meter);

  ShapeChoices& choices() { return score_.choices(); }

 private:
  const Source source_;
  const Ranks ranks_;
  Scorer scorer_;
  ShapedFunction score_;
};

Figures Evaluate(const Plan& plan, const Frame& frame);
Tensors Predict(const Plan& plan, const Frame& frame);

}  // namespace capstan::nn::fit
