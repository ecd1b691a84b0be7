#include "nn/losses.h"

#include "nn/layers/parts.h"
#include "nn/settings.h"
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

Tensor PerExample(const Tensor& losses) {
  return losses.shape().IsScalar() ? losses : Call<"Mean">({losses, Int(-1)});
}

}  // namespace

Tensor MeanSquaredError(const Tensor& labels, const Tensor& predictions) {
  return PerExample(Call<"SquaredDifference">({predictions, Matched(labels, predictions)}));
}

Tensor MeanAbsoluteError(const Tensor& labels, const Tensor& predictions) {
  return PerExample(Call<"Abs">({predictions - Matched(labels, predictions)}));
}

Tensor HuberLoss(const Tensor& labels, const Tensor& predictions, double delta) {
  RequirePositive("delta", delta);
  const Tensor error = predictions - Matched(labels, predictions);
  const Tensor near =
      Call<"ClipByValue">({error, ScalarLike(-delta, error), ScalarLike(delta, error)});
  return PerExample(near * (error - near * 0.5));
}

Tensor BinaryCrossEntropy(const Tensor& labels, const Tensor& logits) {
  // Weighing the two outcomes apart avoids a difference of large numbers.
  const Tensor truth = Matched(labels, logits);
  const auto cost = [](const Tensor& against, const Tensor& weight) {
    return Call<"MulNoNan">({Call<"Softplus">({against}), weight});
  };
  return PerExample(cost(-logits, truth) + cost(logits, 1 - truth));
}

Tensor CategoricalCrossEntropy(const Tensor& labels, const Tensor& logits) {
  // A class ruled out by a logit of -inf costs nothing if its label is 0.
  return -Sum(Call<"MulNoNan">({Call<"LogSoftmax">({logits}), Matched(labels, logits)}), Int(-1));
}

Tensor SparseCategoricalCrossEntropy(const Tensor& labels, const Tensor& logits) {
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

Tensor Reduce(const Tensor& losses, Reduction reduction) {
  if (reduction == Reduction::kNone) return losses;
  if (reduction == Reduction::kSum) return SumAll(losses);
  return Call<"Mean">({losses.rank() == 1 ? losses : Reshape(losses, {-1}), Int(0)});
}

}  // namespace capstan::nn
