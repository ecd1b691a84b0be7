#include "nn/losses.h"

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

Tensor BinaryCrossEntropy(const Tensor& labels, const Tensor& logits, const Arguments& /*args*/) {
  // Weighing the two outcomes apart avoids a difference of large numbers.
  const Tensor truth = Matched(labels, logits);
  const auto cost = [](const Tensor& against, const Tensor& weight) {
    return Call<"MulNoNan">({Call<"Softplus">({against}), weight});
  };
  return PerExample(cost(-logits, truth) + cost(logits, 1 - truth));
}

Tensor SparseCrossEntropy(const Tensor& labels, const Tensor& logits, const Arguments& /*args*/) {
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

// Weights line up with the first axes, where NumPy's broadcasting would take the last.
Tensor Weighted(const Tensor& losses, const Tensor& given) {
  Check(kReal.Contains(given.dtype()) || given.dtype() == DType::kBool,
        "weights must be real numbers or bools, got {}", given);
  Tensor weights = Cast(given, losses.dtype());
  if (weights.rank() > 0 && weights.rank() == losses.rank() + 1 && weights.dim(-1) == 1) {
    weights = Call<"Squeeze">({weights}, {{"squeeze_dims", Dims{-1}}});
  }
  if (weights.rank() >= 0 && losses.rank() >= 0) {
    bool fits = weights.rank() <= losses.rank();
    for (int i = 0; fits && i < weights.rank(); ++i) {
      fits = weights.dim(i) == 1 || DimsAgree(weights.dim(i), losses.dim(i));
    }
    Check(fits, "weights must have one value for each example of {}, or of its first axes, got {}",
          losses, given);
    while (weights.rank() < losses.rank()) weights = Call<"ExpandDims">({weights, Int(-1)});
  } else {
    const Tensor ones = Call<"Fill">({Reshape(RankOf(losses) - RankOf(weights), {1}), Int(1)});
    weights = Call<"Reshape">({weights, Call<"ConcatV2">({ShapeOf(weights), ones, Int(0)})});
  }
  // An example of no weight costs nothing, even if its loss is infinite.
  return Call<"MulNoNan">({losses, Call<"BroadcastTo">({weights, ShapeOf(losses)})});
}

Tensor Reduced(const Tensor& losses, std::string_view reduction) {
  if (reduction == "none") return losses;
  if (reduction == "sum") return SumAll(losses);
  return Call<"Mean">({losses.rank() == 1 ? losses : Reshape(losses, {-1}), Int(0)});
}

}  // namespace

LossEntry::LossEntry(std::string_view signature, std::string_view documentation)
    : Description(signature, documentation) {
  parameters.push_back({"reduction", "Reduction", {}, std::string("mean")});
}

void LossEntry::Each(std::string_view second_input, Body body) {
  predictions = second_input;
  each = std::move(body);
}

Tensor Loss(std::string_view kind, std::string_view arguments, const Tensor& labels,
            const Tensor& predictions, const Tensor& weights) {
  const LossEntry& entry = Catalog<LossEntry>::Find(kind);
  const Arguments args(entry, arguments);
  try {
    const Tensor losses = entry.each(labels, predictions, args);
    return Reduced(weights ? Weighted(losses, weights) : losses, args.Option("reduction"));
  } catch (Error& error) {
    error.Prefix(entry.name);
    throw;
  }
}

CAPSTAN_CHOICE_FAMILY(Reduction) {
  choices.Add("Reduction", "How a loss combines the values of its examples.").options = {
      {"mean", "Their sum, divided by their number."},
      {"sum", "Their sum."},
      {"none", "Not at all: there is one value for each."}};
}

CAPSTAN_CATALOG_FAMILY(LossEntry, losses, Losses) {
  losses.Add("MeanSquaredError()", "The mean of the squared differences.")
      .Each("predictions", [](const Tensor& labels, const Tensor& y, const Arguments&) {
        return PerExample(Call<"SquaredDifference">({y, Matched(labels, y)}));
      });

  losses.Add("MeanAbsoluteError()", "The mean of the absolute differences.")
      .Each("predictions", [](const Tensor& labels, const Tensor& y, const Arguments&) {
        return PerExample(Call<"Abs">({y - Matched(labels, y)}));
      });

  losses
      .Add("Huber(delta: float > 0 = 1)",
           "Quadratic for differences up to `delta`, and linear beyond.")
      .Each("predictions", Huber);

  losses.Add("BinaryCrossEntropy()", "The cross-entropy of independent labels from 0 to 1.")
      .Each("logits", BinaryCrossEntropy);

  losses.Add("CategoricalCrossEntropy()", "The cross-entropy of one-hot or soft labels.")
      .Each("logits", [](const Tensor& labels, const Tensor& logits, const Arguments&) {
        // A class ruled out by a logit of -inf costs nothing if its label is 0.
        const Tensor truth = Matched(labels, logits);
        return -Sum(Call<"MulNoNan">({Call<"LogSoftmax">({logits}), truth}), Int(-1));
      });

  losses
      .Add("SparseCategoricalCrossEntropy()",
           "The cross-entropy of class numbers, which are integers and lack the last axis.")
      .Each("logits", SparseCrossEntropy);
}

}  // namespace capstan::nn
