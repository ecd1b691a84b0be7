#include "nn/fit/steps/scorer.h"

#include <algorithm>
#include <set>

#include "nn/fit/steps/probabilities.h"
#include "runtime/call.h"
#include "runtime/masks.h"

namespace capstan::nn::fit {
namespace {

// The number of each label's class. One that does not count gets 0.
Tensor ClassesOf(const Tensor& given, const Tensor& output, const Objective& objective) {
  const LabelFormat& format = objective.loss->format();
  const Tensor labels =
      KeepLabels(AlignedLabels(given, output, format.kind), MaskOf(output), format.ignored).labels;
  const bool has_columns = output.rank() != 1 && output.dim(-1) != 1;
  Check(format.kind != LabelKind::kBinary || !has_columns || output.dim(-1) < 0,
        "class weights need one class for each example, but {} has several labels: give sample "
        "weights instead",
        output);
  const int64_t count = std::ssize(objective.class_weights);
  Check(DimsAgree(count, has_columns ? output.dim(-1) : 2),
        "there are {} class weights, but the output {} is for {} classes", count, output,
        has_columns ? output.dim(-1) : 2);
  if (format.kind == LabelKind::kOneHot ||
      (has_columns && labels.rank() == output.rank() && labels.dim(-1) != 1)) {
    return Call<"ArgMax">({Cast(labels, output.dtype()), Int(-1)});
  }
  const bool is_soft = kFloating.Contains(labels.dtype());
  Tensor classes = Cast(is_soft ? Call<"Round">({labels}) : labels, DType::kInt64);
  if (format.kind != LabelKind::kSparse) return classes;
  // The loss refuses a label that is no class, and in clearer words than the lookup would.
  return Call<"ClipByValue">({classes, Int(0, DType::kInt64), Int(count - 1, DType::kInt64)});
}

// `weights` may be absent. The two line up by their first axes.
Tensor WithClassWeights(Tensor weights, const Tensor& labels, const Tensor& output,
                        const Objective& objective) {
  const std::vector<double>& table = objective.class_weights;
  const Tensor all = Literal(Tensor::Copy(DType::kFloat64, {std::ssize(table)}, table.data()));
  Tensor chosen =
      Call<"GatherV2">({Cast(all, output.dtype()), ClassesOf(labels, output, objective), Int(0)});
  if (!weights) return chosen;
  weights = Cast(weights, output.dtype());
  Tensor& shorter = weights.rank() < chosen.rank() ? weights : chosen;
  for (int missing = std::abs(weights.rank() - chosen.rank()); missing > 0; --missing) {
    shorter = Call<"ExpandDims">({shorter, Int(-1)});
  }
  return chosen * weights;
}

// The loss would be 0 whatever the weights.
void RequireSeveralClasses(const Tensor& output, LabelKind kind) {
  Check((kind != LabelKind::kOneHot && kind != LabelKind::kSparse) || output.rank() < 1 ||
            output.dim(-1) != 1,
        "a categorical cross-entropy needs a score for each class, but the output is {}: for one "
        "score, use the binary one",
        output);
}

double NumberIn(const Tensor& scalar) { return *scalar.data<double>(); }

}  // namespace

Scorer::Scorer(const Plan& plan, const Source& source, bool trains)
    : plan_(plan), source_(source), trains_(trains), sums_(num_scores() + 1) {
  const std::vector<Objective>& objectives = plan.objectives;
  Check(!objectives.empty(), "there is no loss");
  std::set<std::string> taken = {"loss", kRateFigure};
  const auto distinct = [&](const std::string& name) {
    std::string candidate = name;
    for (int i = 2; !taken.insert(candidate).second; ++i) candidate = fmt::format("{}_{}", name, i);
    taken.insert(kValidationPrefix + candidate);
    return candidate;
  };
  taken.insert(kValidationPrefix + std::string("loss"));
  for (size_t i = 0; i < objectives.size(); ++i) {
    const std::string prefix = objectives.size() > 1 ? objectives[i].name + "_" : "";
    if (objectives.size() > 1) loss_names_.push_back(distinct(prefix + "loss"));
    for (const Ref<Metric>& metric : objectives[i].metrics) {
      measures_.push_back({i, distinct(prefix + metric->name()), metric, metric->Fresh()});
    }
  }
}

size_t Scorer::InputsIn(size_t tensors) const {
  const int64_t losses = std::ssize(plan_.objectives);
  const auto count = static_cast<int64_t>(tensors);
  const int64_t inputs = source_.inputs.value_or(std::max<int64_t>(count - losses, 1));
  const int64_t weights = count - inputs - losses;
  Check(weights == 0 || weights == 1 || weights == losses,
        "a batch has {} tensors, but needs {} of inputs and {} of labels, and then weights for all "
        "losses, for each, or for none",
        count, inputs, losses);
  return inputs;
}

int64_t Scorer::ExamplesIn(TensorSpan batch) const {
  const Tensor& labels = batch[InputsIn(batch.size())];
  source_.RequireBatch(batch[0], labels);
  return labels.dim(0);
}

void Scorer::Build(TensorSpan batch) const {
  if (!plan_.model->IsBuilt()) Outputs(batch, false);
}

Tensors Scorer::Outputs(TensorSpan batch, bool training) const {
  const size_t inputs = InputsIn(batch.size());
  Tensors outputs;
  try {
    outputs = plan_.model->Call(batch.first(inputs), training);
  } catch (Error& error) {
    if (source_.inputs || inputs == 1) throw;
    error.Prefix(
        fmt::format("the model got the first {} tensors of a batch (if the last is "
                    "weights, give the input count)",
                    inputs));
    throw;
  }
  Check(outputs.size() >= plan_.objectives.size(), "there are {} losses, but {} has {} outputs",
        plan_.objectives.size(), plan_.model->name(), outputs.size());
  return outputs;
}

Tensor Scorer::WeightsIn(TensorSpan batch, size_t objective) const {
  const TensorSpan weights = batch.subspan(InputsIn(batch.size()) + plan_.objectives.size());
  return weights.empty() ? Tensor() : weights[weights.size() == 1 ? 0 : objective];
}

Tensors Scorer::Score(TensorSpan batch) {
  const auto spy = New<ProbabilitySpy>(CurrentFrame());
  Tensors outputs;
  {
    const bool needs_logits = std::ranges::any_of(
        plan_.objectives, [](const Objective& each) { return each.loss->format().logits; });
    const Frame watched = needs_logits ? CurrentFrame().WithTape(spy) : CurrentFrame();
    const FrameScope scope(watched);
    outputs = Outputs(batch, trains_);
  }
  spy->Close();
  const TensorSpan labels = batch.subspan(InputsIn(batch.size()));
  const ManualMasks manual;
  Tensors scores;
  for (size_t i = 0; i < plan_.objectives.size(); ++i) {
    const Objective& objective = plan_.objectives[i];
    const Tensor mask = MaskOf(outputs[i]);
    const Tensor given = WeightsIn(batch, i);
    const Tensor weights = trains_ && !objective.class_weights.empty()
                               ? WithClassWeights(given, labels[i], outputs[i], objective)
                               : given;
    LabelFormat format = objective.loss->format();
    RequireSeveralClasses(outputs[i], format.kind);
    const Tensor logits = format.logits ? spy->LogitsOf(outputs[i], format.kind) : Tensor();
    if (logits) format.logits = false;  // The metrics get the output as it is.
    const auto [value, count] =
        objective.loss->Compute(labels[i], logits ? logits : outputs[i], weights, mask);
    scores.append(Tensors{Cast(value, DType::kFloat64), count});
    for (const Measure& measure : measures_) {
      if (measure.objective != i) continue;
      measure.own->Update(labels[i], outputs[i], plan_.settings.weigh_metrics ? given : Tensor(),
                          mask, format);
    }
  }
  const Tensor penalty = plan_.model->RegularizationLoss();
  scores.push_back(penalty ? Cast(penalty, DType::kFloat64) : Scalar(0, DType::kFloat64));
  return scores;
}

Tensors Scorer::Counts(TensorSpan batch) const {
  const Tensors outputs = Outputs(batch, false);
  const TensorSpan labels = batch.subspan(InputsIn(batch.size()));
  const ManualMasks manual;
  Tensors counts;
  for (size_t i = 0; i < plan_.objectives.size(); ++i) {
    const LossObject& loss = *plan_.objectives[i].loss;
    counts.push_back(
        loss.Compute(labels[i], outputs[i], WeightsIn(batch, i), MaskOf(outputs[i])).count);
  }
  return counts;
}

void Scorer::Add(TensorSpan scores, int64_t examples) {
  const size_t losses = plan_.objectives.size();
  for (size_t i = 0; i < losses; ++i) {
    const double count = NumberIn(scores[2 * i + 1]);
    sums_[2 * i] += NumberIn(scores[2 * i]) * (plan_.objectives[i].loss->sums() ? 1 : count);
    sums_[2 * i + 1] += count;
  }
  sums_[2 * losses] += NumberIn(scores[2 * losses]) * static_cast<double>(examples);
  sums_[2 * losses + 1] += static_cast<double>(examples);
}

Figures Scorer::figures() const {
  const size_t losses = plan_.objectives.size();
  Figures figures = {{"loss", sums_[2 * losses] / sums_[2 * losses + 1]}};
  for (size_t i = 0; i < losses; ++i) {
    const Objective& objective = plan_.objectives[i];
    const double loss =
        sums_[2 * i] / (objective.loss->sums() ? 1 : std::max(sums_[2 * i + 1], 1.0));
    figures[0].value += objective.weight * loss;
    if (losses > 1) figures.push_back({loss_names_[i], loss});
  }
  for (const Measure& measure : measures_) {
    const Tensor result = measure.own->Result();
    if (result.rank() == 0) figures.push_back({measure.name, NumberIn(result)});
  }
  return figures;
}

std::optional<bool> Scorer::IsHigherBetter(const std::string& figure) const {
  const auto measure = std::ranges::find(measures_, figure, &Measure::name);
  return measure != measures_.end() ? measure->own->higher_is_better() : false;
}

Scorer::Totals Scorer::totals() const {
  Totals totals{sums_};
  for (const Measure& measure : measures_) {
    const Tensor state = measure.own->State();
    totals.metrics.emplace_back(state.data<double>(), state.data<double>() + state.size());
  }
  return totals;
}

void Scorer::Merge(const Totals& totals) {
  Check(totals.sums.size() == sums_.size() && totals.metrics.size() == measures_.size(),
        "the ranks have different losses or metrics");
  for (size_t i = 0; i < sums_.size(); ++i) sums_[i] += totals.sums[i];
  for (size_t i = 0; i < measures_.size(); ++i) {
    const std::vector<double>& state = totals.metrics[i];
    measures_[i].own->Merge(Tensor::Copy(DType::kFloat64, {std::ssize(state)}, state.data()));
  }
}

void Scorer::Reset() {
  sums_.assign(sums_.size(), 0);
  for (const Measure& measure : measures_) measure.own->Reset();
}

Figures Scorer::Conclude(const Ranks& ranks) {
  const std::vector<Totals> all = ranks.Share("summing the figures", [&] { return totals(); });
  Figures result;
  ranks.Together("computing the figures", [&] {
    Reset();
    for (const Totals& each : all) Merge(each);
    for (const Measure& measure : measures_) {
      measure.given->Reset();
      measure.given->Merge(measure.own->State());
    }
    result = figures();
  });
  Reset();
  return result;
}

}  // namespace capstan::nn::fit
