#include "nn/fit/steps/learner.h"

#include "autodiff/tape.h"
#include "nn/tree/listings.h"
#include "ops/random/streams.h"
#include "runtime/call.h"

namespace capstan::nn::fit {
namespace {

// How many tensors a gradient is among a function's results: none, dense, or values and rows.
int64_t TensorsIn(const Gradient& gradient) { return !gradient ? 0 : gradient.is_sparse() ? 2 : 1; }

}  // namespace

void Learner::Size::Add(const Size& other) {
  batches += other.batches;
  examples += other.examples;
  counts.resize(std::max(counts.size(), other.counts.size()));
  for (size_t i = 0; i < other.counts.size(); ++i) counts[i] += other.counts[i];
}

Learner::Learner(const Plan& plan, const Source& source, const Ranks& ranks, Optimizer& optimizer)
    : plan_(plan),
      ranks_(ranks),
      optimizer_(optimizer),
      is_whole_(plan.settings.accumulation_steps == 1 && ranks.size() == 1),
      scorer_(plan, source, true),
      whole_step_("training_step", plan, [this](TensorSpan batch) { return WholeStep(batch); }),
      counts_("count_examples", plan,
              [this](TensorSpan batch) {
                return ResultsAlone([this](TensorSpan x) { return scorer_.Counts(x); }, batch);
              }),
      gradients_("gradients", plan, [this](TensorSpan inputs) { return GradientsOf(inputs); }) {}

Tensors Learner::Differentiate(TensorSpan batch, TensorSpan factors, Tensors& variables,
                               std::vector<Gradient>& gradients) {
  const auto tape = New<Tape>();
  Tensors scores;
  {
    const Frame recorded = tape->Start(CurrentFrame());
    const FrameScope scope(recorded);
    scores = scorer_.Score(batch);
  }
  tape->Stop();
  variables = plan_.model->TrainableVariables();
  if (variables.empty()) {
    Fail(Code::kFailedPrecondition, "{} has no trainable variables: is all of it frozen?",
         plan_.model->name());
  }
  Tensors targets;
  Tensors seeds(factors.begin(), factors.end());
  for (size_t i = 0; i < scores.size(); i += 2) {
    targets.push_back(scores[i]);
    if (!factors.empty()) continue;
    const bool is_loss = i + 1 < scores.size();
    seeds.push_back(Scalar(is_loss ? plan_.objectives[i / 2].weight : 1, DType::kFloat64));
  }
  gradients = tape->Differentiate({.targets = targets, .sources = variables, .seeds = seeds});
  return scores;
}

void Learner::Apply(TensorSpan variables, const std::vector<Gradient>& gradients) {
  Tensors values;
  Tensors rows;
  for (const Gradient& gradient : gradients) {
    values.push_back(gradient.values());
    rows.push_back(gradient.indices());
  }
  optimizer_.Apply(variables, values, rows);
}

Tensors Learner::WholeStep(TensorSpan batch) {
  Tensors variables;
  std::vector<Gradient> gradients;
  Tensors scores = Differentiate(batch, {}, variables, gradients);
  Apply(variables, gradients);
  return scores;
}

// The scores, how many tensors each variable's gradient is, and those tensors.
Tensors Learner::GradientsOf(TensorSpan batch_and_factors) {
  const size_t tensors = batch_and_factors.size() - plan_.objectives.size() - 1;
  Tensors variables;
  std::vector<Gradient> gradients;
  Tensors results = Differentiate(batch_and_factors.first(tensors),
                                  batch_and_factors.subspan(tensors), variables, gradients);
  Dims forms;
  for (const Gradient& gradient : gradients) forms.push_back(TensorsIn(gradient));
  results.push_back(Ints(forms));
  for (const Gradient& gradient : gradients) {
    if (gradient) results.push_back(gradient.values());
    if (gradient.is_sparse()) results.push_back(gradient.indices());
  }
  return results;
}

void Learner::AddGradients(TensorSpan results, std::vector<Gradient>& sums) const {
  const Dims forms = results[0].ToInts();
  if (forms.size() != sums.size()) {
    Fail(Code::kFailedPrecondition, "the trainable variables of {} changed within a step",
         plan_.model->name());
  }
  const Tensor* next = results.data() + 1;
  for (size_t i = 0; i < sums.size(); next += forms[i++]) {
    if (forms[i] == 0) continue;
    sums[i] = Accumulate(std::move(sums[i]),
                         forms[i] == 1 ? Gradient(next[0])
                                       : Gradient::Rows(next[0], next[1], ShapeOf(trainable_[i])));
  }
}

Tensors Learner::FactorsFor(const Size& part, const Size& whole) const {
  // The optimizer takes the mean over the ranks, and we want their sum.
  const double ranks = ranks_.size();
  Tensors factors;
  for (size_t i = 0; i < plan_.objectives.size(); ++i) {
    const Objective& objective = plan_.objectives[i];
    const double share =
        objective.loss->sums() ? 1 : part.counts[i] / std::max(whole.counts[i], 1.0);
    factors.push_back(Tensor::Of(objective.weight * share * ranks));
  }
  factors.push_back(Tensor::Of(ranks / static_cast<double>(whole.batches)));
  return factors;
}

// A batch's share of a mean depends on how many examples count in all of them, masks and ignored
// labels considered. So the batches are read and counted first.
std::optional<int64_t> Learner::StepInParts(const Frame& frame, Feed& feed) {
  std::vector<std::pair<Batch, Size>> parts;
  const auto read = [&] {
    Size own;
    while (own.batches < plan_.settings.accumulation_steps) {
      std::optional<Batch> batch = feed.Next(frame);
      if (!batch) break;
      Size size{1, scorer_.ExamplesIn(batch->tensors)};
      const OwnRandomStream stream(batch->randomness);
      for (const Tensor& count : counts_.Call(frame, batch->tensors)) {
        size.counts.push_back(*count.data<double>());
      }
      own.Add(size);
      parts.emplace_back(std::move(*batch), std::move(size));
    }
    return own;
  };
  Size whole;
  for (const Size& size : ranks_.Share("reading the batches of a step", read)) whole.Add(size);
  if (whole.batches == 0) return std::nullopt;

  std::vector<Gradient> sums;
  ranks_.Together("computing the gradients of a step", [&] {
    if (const uint64_t generation = TreeGeneration(); generation != listed_in_generation_) {
      trainable_ = plan_.model->TrainableVariables();
      listed_in_generation_ = generation;
    }
    sums.resize(trainable_.size());
    for (auto& [batch, size] : parts) {
      const OwnRandomStream stream(batch.randomness);
      Tensors inputs = std::move(batch.tensors);
      inputs.append(FactorsFor(size, whole));
      const Tensors results = gradients_.Call(frame, inputs);
      scorer_.Add(results, size.examples);
      AddGradients(TensorSpan(results).subspan(scorer_.num_scores()), sums);
    }
  });
  ranks_.Together("updating the variables", [&] { Apply(trainable_, sums); });
  return whole.examples;
}

std::optional<int64_t> Learner::Step(const Frame& frame, Feed& feed) {
  if (!is_whole_) return StepInParts(frame, feed);
  const std::optional<Batch> batch = feed.Next(frame);
  if (!batch) return std::nullopt;
  const int64_t examples = scorer_.ExamplesIn(batch->tensors);
  const OwnRandomStream stream(batch->randomness);
  scorer_.Add(whole_step_.Call(frame, batch->tensors), examples);
  return examples;
}

}  // namespace capstan::nn::fit
