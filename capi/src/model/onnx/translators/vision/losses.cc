#include "model/onnx/translator.h"
#include "model/onnx/translators/vision/support.h"

namespace capstan::onnx::vision {
namespace {

// `logs` has the classes last.
Tensor LikelihoodLoss(const NodeCall& n, const Tensor& logs) {
  Check(kIndex.Contains(n.value(1).dtype()), "the labels must be int32 or int64, got {}",
        n.value(1).dtype());
  RequireShape("the labels", n.value(1), logs.shape().Slice(0, -1));
  Tensor labels = Cast(n.input(1), DType::kInt64);
  Tensor is_ignored;
  if (n.has_attr("ignore_index")) {
    is_ignored = Call<"Equal">({labels, Int(n.int_attr("ignore_index"), DType::kInt64)});
  }
  const auto unless_ignored = [&](const Tensor& x) {
    return is_ignored ? Select(is_ignored, ScalarLike(0, x), x) : x;
  };
  labels = unless_ignored(labels);
  Tensor losses = -InWorkingType(Take(logs, labels, logs.rank() - 1, logs.rank() - 1));
  Tensor weights;
  if (n.has(2)) {
    RequireShape("the weights", n.value(2), {logs.dim(-1)});
    weights = unless_ignored(Take(Cast(n.input(2), losses.dtype()), labels));
  }
  losses = weights ? unless_ignored(losses) * weights : unless_ignored(losses);
  const std::string reduction = n.choice_attr("reduction", {"mean", "sum", "none"});
  if (reduction != "none") {
    const Tensor sum = SumAll(losses);
    losses = reduction == "sum" ? sum
                                : sum / SumAll(weights ? weights : unless_ignored(OnesFor(losses)));
  }
  return Cast(losses, n.value(0).dtype());
}

Values SoftmaxCrossEntropyLoss(const NodeCall& n) {
  const Tensor logs = Call<"LogSoftmax">({InWorkingType(ChannelsLast(n.value(0)))});
  Values outputs = {LikelihoodLoss(n, logs)};
  if (n.wants(1)) outputs.push_back(FromChannelsLast(Cast(logs, n.value(0).dtype())));
  return outputs;
}

}  // namespace

CAPSTAN_ONNX_FAMILY(ClassLosses) {
  ops.Add("NegativeLogLikelihoodLoss(input, target, weight) ignore_index reduction",
          [](const NodeCall& n) { return LikelihoodLoss(n, ChannelsLast(n.value(0))); });
  ops.Add("SoftmaxCrossEntropyLoss(scores, labels, weights) ignore_index reduction",
          SoftmaxCrossEntropyLoss);
}

}  // namespace capstan::onnx::vision
