#include "nn/metrics/examples.h"

#include <algorithm>
#include <cmath>

#include "nn/catalog/choice.h"
#include "runtime/call.h"

namespace capstan::nn {
namespace {

// Soft labels in a 16-bit float are this far from summing to 1.
constexpr double kOneHotSlack = 0.02;

bool LooksOneHot(const Tensor& labels) {
  if (labels.rank() < 2 || labels.dim(-1) < 2 || labels.size() == 0) return false;
  const Reals numbers(labels, "labels");
  const int64_t width = labels.dim(-1);
  for (int64_t first = 0; first < labels.size(); first += width) {
    double sum = 0;
    for (int64_t i = 0; i < width; ++i) sum += std::abs(numbers[first + i]);
    if (sum != 1) return false;
  }
  return true;
}

// Scores of no stated kind are probabilities if every one ever counted is from 0 to 1. That must
// not depend on how they are cut into batches, so both readings are counted until one is ruled out.
class ClassTally final : public Tally {
 public:
  ClassTally(const Arguments& args, const NewClassCounts& make)
      : kind_(static_cast<LabelKind>(
            Catalog<Choice>::Find("LabelKind").IndexOf(args.Option("label_kind")))),
        scale_(args.Option("score_kind")),
        ignored_(args.OptionalInt("ignore_index")),
        counts_(make()),
        if_probabilities_(scale_ == "auto" ? make() : nullptr),
        make_(make) {}

  void Add(const MetricBatch& batch) override {
    const Examples examples(batch, {kind_ != LabelKind::kAuto ? kind_ : batch.format.kind, false,
                                    ignored_ ? ignored_ : batch.format.ignored});
    const bool logits = scale_ != "probabilities";
    Check(logits || examples.within_unit,
          "score_kind is probabilities, but a prediction is not from 0 to 1");
    counts_->Add(examples, logits);
    if (batch.format.logits || !examples.within_unit) if_probabilities_.reset();
    if (if_probabilities_) if_probabilities_->Add(examples, false);
  }

  void Save(std::vector<double>& state) override {
    counts_->Save(state);
    state.push_back(if_probabilities_ ? 1 : 0);
    if (if_probabilities_) if_probabilities_->Save(state);
  }

  void Merge(StateReader& state) override {
    counts_->Merge(state);
    if (state.Count(1) == 0) {
      if_probabilities_.reset();
    } else if (if_probabilities_) {
      if_probabilities_->Merge(state);
    } else {
      make_()->Merge(state);
    }
  }

  Tensor Result() override { return (if_probabilities_ ? if_probabilities_ : counts_)->Result(); }

 private:
  LabelKind kind_;
  std::string scale_;
  std::optional<int64_t> ignored_;
  std::unique_ptr<ClassCounts> counts_;
  std::unique_ptr<ClassCounts> if_probabilities_;
  NewClassCounts make_;
};

}  // namespace

Reals::Reals(const Tensor& tensor, std::string_view name)
    : is_wide_(!kFloating.Contains(tensor.dtype()) || tensor.dtype() == DType::kFloat64) {
  Check(kReal.Contains(tensor.dtype()) || tensor.dtype() == DType::kBool,
        "{} must be real numbers or bools, got {}", name, tensor);
  values_ = Cast(tensor, is_wide_ ? DType::kFloat64 : DType::kFloat32);
}

Examples::Examples(const MetricBatch& batch, const LabelFormat& format)
    : scores(batch.values[1], "predictions") {
  const Shape& shape = batch.values[1].shape();
  LabelKind kind = format.kind;
  const Reals labels(Settle(batch.values[0], batch.values[1], kind), "labels");
  const Tensor weights = batch.WeightsFor(form == Form::kScores ? shape.Slice(0, -1) : shape);
  all.reserve(weights.size());
  for (int64_t i = 0; i < weights.size(); ++i) {
    const double weight = weights.data<double>()[i];
    if (weight == 0) continue;
    std::optional<int64_t> truth;
    if (kind == LabelKind::kOneHot) {
      truth = OneHotClass(labels, i, format.kind == kind);
      if (!truth || truth == format.ignored) continue;
    } else if (format.ignored && labels[i] == static_cast<double>(*format.ignored)) {
      continue;
    } else if (kind == LabelKind::kSparse) {
      truth = ClassNumber(labels[i], i, "label");
    } else {
      Check(labels[i] >= 0 && labels[i] <= 1,
            "with one score for each label, labels must be from 0 to 1, but label {} is {}", i,
            labels[i]);
      truth = labels[i] > 0.5 ? 1 : 0;
    }
    const int64_t best =
        form == Form::kClasses ? ClassNumber(scores[i], i, "prediction") : BestOf(i);
    if (form == Form::kClasses) width = std::max({width, *truth + 1, best + 1});
    all.push_back({i, weight, *truth, best});
  }
}

// Sets the form and the width, and a `kind` of kAuto, from the shapes. Returns labels that fit.
Tensor Examples::Settle(const Tensor& labels, const Tensor& predictions, LabelKind& kind) {
  Tensor alike = AlignedLabels(labels, predictions, LabelKind::kAuto);
  const bool same_shape = alike.shape() == predictions.shape();
  const bool may_be_sparse = kind == LabelKind::kAuto || kind == LabelKind::kSparse;
  if (may_be_sparse && same_shape && !kFloating.Contains(predictions.dtype())) {
    Check(kind == LabelKind::kSparse || !LooksOneHot(alike),
          "the labels {} may be one-hot, or class numbers like the predictions: set label_kind",
          labels);
    kind = LabelKind::kSparse;
    form = Form::kClasses;
    return alike;
  }
  const int64_t last = predictions.rank() > 0 ? predictions.dim(-1) : 1;
  const int64_t outputs = predictions.rank() > 1 ? last : 1;
  if (kind == LabelKind::kAuto) {
    kind = outputs > 1 ? LabelKind::kOneHot : LabelKind::kBinary;
    if (!same_shape) kind = LabelKind::kSparse;
  }
  const Tensor sparse = AlignedLabels(labels, predictions, LabelKind::kSparse);
  const bool fits =
      kind == LabelKind::kSparse
          ? predictions.rank() > 0 && sparse.shape() == predictions.shape().Slice(0, -1)
          : same_shape;
  Check(fits,
        "the labels {} do not fit the predictions {}: class numbers lack the last axis, and "
        "one-hot or binary labels have the same shape",
        labels, predictions);
  Check(kind == LabelKind::kBinary || last > 1,
        "predictions need a score for each of 2 or more classes unless labels are binary, got {}",
        predictions);
  form = kind == LabelKind::kBinary ? Form::kBinary : Form::kScores;
  width = kind == LabelKind::kBinary ? outputs : last;
  return kind == LabelKind::kSparse ? sparse : alike;
}

// Nothing for a row of zeros, which pads labels that are known to be one-hot.
std::optional<int64_t> Examples::OneHotClass(const Reals& labels, int64_t index,
                                             bool is_stated) const {
  const int64_t first = index * width;
  int64_t best = 0;
  double sum = 0;
  for (int64_t i = 0; i < width; ++i) {
    const double label = labels[first + i];
    Check(label >= 0, "one-hot labels must be from 0 to 1, but example {} has {}", index, label);
    sum += label;
    if (label > labels[first + best]) best = i;
  }
  if (sum == 0 && is_stated) return std::nullopt;
  Check(std::abs(sum - 1) <= kOneHotSlack,
        "the labels of example {} sum to {}, and so are not one-hot: set label_kind to binary if "
        "each output is a yes or no of its own",
        index, sum);
  return best;
}

int64_t Examples::ClassNumber(double number, int64_t index, const char* name) const {
  const int64_t end = form == Form::kScores ? width : std::numeric_limits<int32_t>::max();
  Check(number >= 0 && number < static_cast<double>(end) && number == std::floor(number),
        "{} {} is {}, which is not a class number from 0 to {}", name, index, number, end - 1);
  return static_cast<int64_t>(number);
}

// The first of an example's highest scores. It also checks them, and notes their range.
int64_t Examples::BestOf(int64_t index) {
  const int64_t count = form == Form::kScores ? width : 1;
  const int64_t first = index * count;
  int64_t best = 0;
  double highest = scores[first];
  double lowest = highest;
  for (int64_t i = 0; i < count; ++i) {
    const double score = scores[first + i];
    Check(!std::isnan(score), "a prediction for example {} is NaN", index);
    lowest = std::min(lowest, score);
    if (score > highest) {
      highest = score;
      best = i;
    }
  }
  within_unit = within_unit && lowest >= 0 && highest <= 1;
  return best;
}

Metric::Definition MetricOfClasses(std::string name, const Arguments& args, NewClassCounts make) {
  return {std::move(name),
          [args, make = std::move(make)] { return std::make_unique<ClassTally>(args, make); }};
}

std::string WithClassArguments(std::string_view start) {
  return fmt::format(
      "{}label_kind: LabelKind = auto, score_kind: ScoreKind = auto, ignore_index: long = none)",
      start);
}

Tensor AverageOverClasses(std::string_view average, std::span<const double> values,
                          std::span<const double> supports) {
  if (average == "none") return VectorOf(values);
  double total = 0;
  double total_weight = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    if (std::isnan(values[i])) continue;
    const double weight = average == "weighted" ? supports[i] : 1;
    total += weight * values[i];
    total_weight += weight;
  }
  return Tensor::Of(total_weight > 0 ? total / total_weight : kUndefined);
}

CAPSTAN_CHOICE_FAMILY(OfMetrics) {
  choices.Add("LabelKind", "How a metric reads its labels.").options = {
      {"auto",
       "As the loss of a fit does, or else by the shapes. Labels that look one-hot and are not "
       "are an error."},
      {"sparse",
       "Class numbers. Predictions are a score for each class, or integer class numbers."},
      {"one_hot", "A row for each example that sums to 1. Its largest element is the class."},
      {"binary", "0 or 1 for each score. An example may have any number of them."}};

  choices.Add("ScoreKind", "What a metric takes floating-point predictions for.").options = {
      {"auto",
       "Logits if the loss of a fit takes them, or if any score since the last reset is outside 0 "
       "to 1. Otherwise probabilities."},
      {"logits", "What a sigmoid or softmax would turn into probabilities."},
      {"probabilities", "Numbers from 0 to 1. Any other is an error."}};

  choices.Add("Average", "How a metric combines its classes.").options = {
      {"auto",
       "The value of class 1 if there are two, `micro` for several binary outputs, and otherwise "
       "`macro`."},
      {"macro", "The mean over the classes that have a value."},
      {"micro", "One value, from the counts of all classes together."},
      {"weighted", "The mean, with each class weighted by its true examples."},
      {"none", "Not at all: a vector, with NaN for a class that has no value."}};
}

}  // namespace capstan::nn
