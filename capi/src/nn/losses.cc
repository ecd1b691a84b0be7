#include "nn/losses.h"

#include <algorithm>

#include "cpu/elementwise/convert.h"
#include "nn/catalog/choice.h"
#include "nn/layers/parts.h"
#include "runtime/call.h"

namespace capstan::nn {
namespace {

void RequirePredictions(const Tensor& predictions) {
  Check(kFloating.Contains(predictions.dtype()), "predictions must be floating-point, got {}",
        predictions);
}

// Broadcasting [n] against [n,1] would give a plausible and wrong loss. Where a trace cannot tell,
// it checks when it runs, with an op that does not broadcast.
Tensor Matched(const Tensor& labels, const Tensor& predictions) {
  RequirePredictions(predictions);
  Check(labels.shape().IsCompatibleWith(predictions.shape()),
        "labels and predictions must have the same shape, got {} and {}", labels, predictions);
  Tensor matched = Cast(labels, predictions.dtype());
  if (labels.size() >= 0 && predictions.size() >= 0) return matched;
  return Call<"AddN">({matched, ZerosFor(predictions)});
}

// The mean over an example's outputs. Each element of a vector is an example of its own.
Tensor PerExample(const Tensor& losses) {
  if (losses.rank() >= 0) return losses.rank() < 2 ? losses : Call<"Mean">({losses, Int(-1)});
  const Tensor end = Call<"Maximum">({RankOf(losses), Int(1)});
  const Tensor last = Call<"Maximum">({end - Int(1), Int(1)});
  return Call<"Mean">({losses, Call<"Range">({last, end, Int(1)})});
}

Tensor Huber(const Tensor& labels, const Tensor& predictions, const Arguments& args) {
  const double delta = args.Float("delta");
  const Tensor error = predictions - Matched(labels, predictions);
  const Tensor near =
      Call<"ClipByValue">({error, ScalarLike(-delta, error), ScalarLike(delta, error)});
  return PerExample(near * (error - near * 0.5));
}

Tensor BinaryCrossEntropy(const Tensor& labels, const Tensor& logits, const Arguments& args) {
  const double smoothing = args.Float("label_smoothing");
  Tensor truth = Matched(labels, logits);
  if (smoothing > 0) truth = truth * (1 - smoothing) + smoothing / 2;
  // Weighing the two outcomes apart avoids a difference of large numbers.
  const auto cost = [](const Tensor& against, const Tensor& weight) {
    return Call<"MulNoNan">({Call<"Softplus">({against}), weight});
  };
  return PerExample(cost(-logits, truth) + cost(logits, 1 - truth));
}

// Mixes `costs` with those of labels that are spread evenly over the classes.
Tensor Smoothed(const Tensor& costs, const Tensor& logits, const Arguments& args) {
  const double smoothing = args.Float("label_smoothing");
  if (smoothing == 0) return costs;
  const Tensor even = Call<"Mean">({Call<"LogSoftmax">({logits}), Int(-1)});
  return Call<"MulNoNan">({costs, ScalarLike(1 - smoothing, costs)}) - even * smoothing;
}

Tensor CrossEntropy(const Tensor& labels, const Tensor& logits, const Arguments& args) {
  // A class ruled out by a logit of -inf costs nothing if its label is 0.
  const Tensor truth = Matched(labels, logits);
  const Tensor costs = -Sum(Call<"MulNoNan">({Call<"LogSoftmax">({logits}), truth}), Int(-1));
  return Smoothed(costs, logits, args);
}

Tensor CostOfClasses(const Tensor& labels, const Tensor& logits) {
  RequirePredictions(logits);
  Check(!logits.shape().IsScalar() && labels.shape().IsCompatibleWith(logits.shape().Slice(0, -1)),
        "labels must have the shape of logits without its last axis, got {} and {}", labels,
        logits);
  const Tensor classes = AsIndices(labels, "labels");
  if (logits.rank() == 2) return Call<"SparseSoftmaxCrossEntropyWithLogits">({logits, classes});
  const Tensor rows = Call<"Reshape">({logits, Call<"Pack">({Int(-1), DimOf(logits, -1)})});
  const Tensor losses = Call<"SparseSoftmaxCrossEntropyWithLogits">({rows, Reshape(classes, {-1})});
  if (labels.size() >= 0 && logits.size() >= 0) return ReshapeLike(losses, labels);
  // The rows have lost their shape, so a trace compares it with the labels' when it runs.
  const Tensor leading = Call<"StridedSlice">({ShapeOf(logits), Ints({0}), Ints({-1}), Ints({1})});
  const Tensor shaped = Call<"Reshape">({losses, leading});
  return Call<"AddN">({shaped, Cast(ZerosFor(labels), shaped.dtype())});
}

Tensor SparseCrossEntropy(const Tensor& labels, const Tensor& logits, const Arguments& args) {
  return Smoothed(CostOfClasses(labels, logits), logits, args);
}

// A loss for each example, and bools that say which of them count, unless all do.
struct ExampleLosses {
  Tensor values;
  Tensor kept;

  Tensor Count() const {
    if (kept) return SumAll(Cast(kept, DType::kFloat64));
    return Cast(CountOf(values, DType::kInt64), DType::kFloat64);
  }

  Tensor MeanOver(const Tensor& count) const {
    const DType wide = cpu::WideTypeOf(values.dtype());
    return Cast(Call<"DivNoNan">({SumAll(Cast(values, wide)), Cast(count, wide)}), values.dtype());
  }

  Tensor Reduced(std::string_view reduction) const {
    if (reduction == "none") return values;
    if (reduction == "sum") return SumAll(values);
    if (kept) return MeanOver(Count());
    return Call<"Mean">({values.rank() == 1 ? values : Reshape(values, {-1}), Int(0)});
  }
};

struct LossInputs {
  const Tensor& labels;
  const Tensor& predictions;
  const Tensor& weights;
  const Tensor& mask;
};

ExampleLosses LossesOf(std::string_view name, const LossObject::Each& each,
                       std::optional<int64_t> ignored, const LossInputs& in) {
  try {
    const auto [predictions, mask] = TakeMask(in.predictions, in.mask);
    const auto [labels, kept] = KeepLabels(in.labels, mask, ignored);
    Tensor values = each(labels, predictions, in.weights || kept);
    if (in.weights) {
      // An example of no weight costs nothing, even if its loss is infinite.
      values =
          Call<"MulNoNan">({values, SpreadOver(values, in.weights, values.dtype(), "weights")});
    }
    if (!kept) return {values, {}};
    const Tensor counted = SpreadOver(values, kept, DType::kBool, "the mask");
    return {Select(counted, values, ScalarLike(0, values)), counted};
  } catch (Error& error) {
    error.Prefix(name);
    throw;
  }
}

LabelFormat FormatOf(const LossEntry& entry, const Arguments& args) {
  return {entry.labels, entry.labels != LabelKind::kAuto,
          entry.labels == LabelKind::kSparse ? args.OptionalInt("ignore_index") : std::nullopt};
}

std::string SnakeCaseOf(std::string_view name) {
  std::string snake;
  for (const char letter : name) {
    const bool is_capital = letter >= 'A' && letter <= 'Z';
    if (is_capital && !snake.empty()) snake += '_';
    snake += is_capital ? static_cast<char>(letter - 'A' + 'a') : letter;
  }
  return snake;
}

}  // namespace

LossEntry::LossEntry(std::string_view signature, std::string_view documentation)
    : Description(signature, documentation) {
  if (std::ranges::count(parameters, "reduction", &Parameter::name) == 0) {
    parameters.push_back({"reduction", "Reduction", {}, std::string("mean")});
  }
}

void LossEntry::Each(Body body, LabelKind kind) {
  each = std::move(body);
  labels = kind;
}

Tensor Loss(std::string_view kind, std::string_view arguments, const Tensor& labels,
            const Tensor& predictions, const Tensor& weights) {
  const LossEntry& entry = Catalog<LossEntry>::Find(kind);
  const Arguments args(entry, arguments);
  const auto each = [&](const Tensor& truth, const Tensor& y, bool) {
    return entry.each(truth, y, args);
  };
  return LossesOf(entry.name, each, FormatOf(entry, args).ignored,
                  {labels, predictions, weights, Tensor()})
      .Reduced(args.Option("reduction"));
}

LossObject::LossObject(std::string name, std::string description, Each each, std::string reduction,
                       LabelFormat format)
    : name_(std::move(name)),
      description_(std::move(description)),
      each_(std::move(each)),
      reduction_(std::move(reduction)),
      format_(format) {}

Tensor LossObject::Call(const Tensor& labels, const Tensor& predictions,
                        const Tensor& weights) const {
  const Tensor aligned = AlignedLabels(labels, predictions, format_.kind);
  return LossesOf(name_, each_, format_.ignored, {aligned, predictions, weights, Tensor()})
      .Reduced(reduction_);
}

LossObject::Terms LossObject::Compute(const Tensor& labels, const Tensor& predictions,
                                      const Tensor& weights, const Tensor& mask) const {
  const Tensor aligned = AlignedLabels(labels, predictions, format_.kind);
  const ExampleLosses losses =
      LossesOf(name_, each_, format_.ignored, {aligned, predictions, weights, mask});
  const Tensor count = losses.Count();
  if (sums()) return {losses.Reduced("sum"), count};
  const bool may_be_empty = losses.kept || losses.values.size() <= 0;
  return {may_be_empty ? losses.MeanOver(count) : losses.Reduced("mean"), count};
}

Ref<LossObject> NewLoss(std::string_view kind, std::string_view arguments) {
  const LossEntry& entry = Catalog<LossEntry>::Find(kind);
  const Arguments args(entry, arguments);
  const auto each = [&entry, args](const Tensor& labels, const Tensor& y, bool) {
    return entry.each(labels, y, args);
  };
  return New<LossObject>(SnakeCaseOf(entry.name), args.Text(), each, args.Option("reduction"),
                         FormatOf(entry, args));
}

Ref<LossObject> NewHostLoss(const std::string& name, Ref<const Callback> each) {
  const auto call = [each = std::move(each)](const Tensor& labels, const Tensor& y, bool weighted) {
    const Tensors values = each->Call(CurrentFrame(), Tensors{labels, y}, "the loss's function");
    Check(values.size() == 1 && kFloating.Contains(values[0].dtype()),
          "the function must give one floating-point tensor");
    return ForEachExample(values[0], y, weighted);
  };
  return New<LossObject>(name, name, call, "mean", LabelFormat());
}

CAPSTAN_CHOICE_FAMILY(Reduction) {
  choices.Add("Reduction", "How a loss combines the values of its examples.").options = {
      {"mean", "Their sum, divided by the number that are not ignored."},
      {"sum", "Their sum."},
      {"none", "Not at all: there is one value for each."}};
}

CAPSTAN_CATALOG_FAMILY(LossEntry, losses, Losses) {
  losses.Add("MeanSquaredError()", "The mean of the squared differences.")
      .Each([](const Tensor& labels, const Tensor& y, const Arguments&) {
        return PerExample(Call<"SquaredDifference">({y, Matched(labels, y)}));
      });

  losses.Add("MeanAbsoluteError()", "The mean of the absolute differences.")
      .Each([](const Tensor& labels, const Tensor& y, const Arguments&) {
        return PerExample(Call<"Abs">({y - Matched(labels, y)}));
      });

  losses
      .Add("Huber(delta: float > 0 = 1)",
           "Quadratic for differences up to `delta`, and linear beyond.")
      .Each(Huber);

  losses
      .Add("BinaryCrossEntropy(reduction: Reduction = mean, label_smoothing: float >= 0 <= 1 = 0)",
           "The cross-entropy of independent labels from 0 to 1. `label_smoothing` is the share of "
           "each that is replaced by a half.")
      .Each(BinaryCrossEntropy, LabelKind::kBinary);

  losses
      .Add(
          "CategoricalCrossEntropy(reduction: Reduction = mean,"
          " label_smoothing: float >= 0 <= 1 = 0)",
          "The cross-entropy of one-hot or soft labels. `label_smoothing` is the share of each "
          "that is spread over all classes.")
      .Each(CrossEntropy, LabelKind::kOneHot);

  losses
      .Add(
          "SparseCategoricalCrossEntropy(reduction: Reduction = mean,"
          " label_smoothing: float >= 0 <= 1 = 0, ignore_index: long = none)",
          "The cross-entropy of class numbers, which are integers and lack the last axis. "
          "`label_smoothing` is the share of each that is spread over all classes. A position "
          "whose label is `ignore_index` costs nothing, and leaves the mean.")
      .Each(SparseCrossEntropy, LabelKind::kSparse);
}

}  // namespace capstan::nn
