#pragma once

#include "nn/fit/steps/feed.h"

namespace capstan::nn::fit {

// Runs a model on batches, and keeps the totals of its losses and metrics. Each figure is what all
// of the examples would give as one batch.
class Scorer {
 public:
  // What the totals of other ranks and of checkpoints come as.
  struct Totals {
    void Visit(Archive& archive) { archive(sums, metrics); }

    std::vector<double> sums;
    std::vector<std::vector<double>> metrics;
  };

  // Class weights apply only if it `trains`.
  Scorer(const Plan& plan, const Source& source, bool trains);

  // Makes the model's variables, if need be.
  void Build(TensorSpan batch) const;
  // Fails if it is no batch for these objectives.
  int64_t ExamplesIn(TensorSpan batch) const;

  // In the current frame: the value and the count of each loss in turn, and then the model's
  // penalty. They are float64 scalars. It also updates the metrics.
  Tensors Score(TensorSpan batch);
  // Only the counts, with nothing updated.
  Tensors Counts(TensorSpan batch) const;
  size_t num_scores() const { return 2 * plan_.objectives.size() + 1; }
  // Takes what Score gave.
  void Add(TensorSpan scores, int64_t examples);

  // The metrics that are not one number are left out.
  Figures figures() const;
  // Nothing if its metric does not say.
  std::optional<bool> IsHigherBetter(const std::string& figure) const;
  Totals totals() const;
  void Merge(const Totals& totals);
  void Reset();
  // Takes in the other ranks' totals, and leaves the metrics' in the objects that the user gave.
  Figures Conclude(const Ranks& ranks);

 private:
  struct Measure {
    size_t objective;
    std::string name;
    Ref<Metric> given;
    Ref<Metric> own;
  };

  size_t InputsIn(size_t tensors) const;
  Tensors Outputs(TensorSpan batch, bool training) const;
  Tensor WeightsIn(TensorSpan batch, size_t objective) const;

  const Plan& plan_;
  const Source source_;
  const bool trains_;
  std::vector<std::string> loss_names_;  // Empty if there is only one.
  std::vector<Measure> measures_;
  // A sum and a count for each loss, and then for the penalty.
  std::vector<double> sums_;
};

}  // namespace capstan::nn::fit
