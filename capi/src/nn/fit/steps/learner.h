#pragma once

#include "autodiff/gradient.h"
#include "nn/fit/steps/scorer.h"
#include "nn/fit/steps/shaped_function.h"
#include "nn/optimizers/optimizer.h"

namespace capstan::nn::fit {

// Takes training steps. A step that is made of several batches, of this rank's or of others', has
// the gradient that they would have as one.
class Learner {
 public:
  Learner(const Plan& plan, const Source& source, const Ranks& ranks, Optimizer& optimizer);

  // Returns the number of examples that all ranks had, or nothing at the end of the pass.
  std::optional<int64_t> Step(const Frame& frame, Feed& feed);

  Scorer& scorer() { return scorer_; }
  ShapeChoices& choices() { return (is_whole_ ? whole_step_ : gradients_).choices(); }

 private:
  // What some batches hold.
  struct Size {
    void Visit(Archive& archive) { archive(batches, examples, counts); }
    void Add(const Size& other);

    int64_t batches = 0;
    int64_t examples = 0;
    std::vector<double> counts = {};  // For each loss.
  };

  // The scores, and the gradient of the sum of each loss and of the penalty times its factor.
  // Without factors, the losses have their weights.
  Tensors Differentiate(TensorSpan batch, TensorSpan factors, Tensors& variables,
                        std::vector<Gradient>& gradients);
  Tensors WholeStep(TensorSpan batch);
  Tensors GradientsOf(TensorSpan batch_and_factors);
  std::optional<int64_t> StepInParts(const Frame& frame, Feed& feed);
  Tensors FactorsFor(const Size& part, const Size& whole) const;
  void AddGradients(TensorSpan results, std::vector<Gradient>& sums) const;
  void Apply(TensorSpan variables, const std::vector<Gradient>& gradients);

  const Plan& plan_;
  const Ranks ranks_;
  Optimizer& optimizer_;
  const bool is_whole_;  // Whether a step is one batch, and so one function.
  Scorer scorer_;
  ShapedFunction whole_step_;
  ShapedFunction counts_;
  ShapedFunction gradients_;
  Tensors trainable_;
  uint64_t listed_in_generation_ = UINT64_MAX;
};

}  // namespace capstan::nn::fit
