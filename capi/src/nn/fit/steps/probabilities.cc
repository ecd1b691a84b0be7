#include "nn/fit/steps/probabilities.h"

#include <algorithm>

#include "graph/calls.h"
#include "runtime/call.h"

namespace capstan::nn::fit {
namespace {

bool Squashes(const Op& op) { return op.name() == "Softmax" || op.name() == "Sigmoid"; }

// Whether each output has only values of the input with the same number.
bool PassesValuesOn(const Op& op) {
  constexpr std::string_view kNames[] = {"Cast",     "EnsureShape",  "ExpandDims",
                                         "Identity", "IdentityN",    "Reshape",
                                         "Squeeze",  "StridedSlice", "Transpose"};
  return std::ranges::count(kNames, op.name()) > 0;
}

// Follows result `index` of a call back to the op that computed it.
bool CallGivesProbabilities(const Op& call, int index) {
  Ref<const Function> function = Resolve(*FunctionsOf(call)[0]);
  int value = function->results()[index];
  // A function that calls itself has no such op.
  for (int depth = 0; value >= function->num_arguments() && depth < 100;) {
    const auto maker = std::ranges::find_if(function->instructions(), [&](const auto& each) {
      return value >= each.first_output && value < each.first_output + each.num_outputs;
    });
    const int output = value - maker->first_output;
    if (CallKindOf(*maker->op) == CallKind::kCall) {
      function = Resolve(*FunctionsOf(*maker->op)[0]);
      value = function->results()[output];
      ++depth;
    } else if (PassesValuesOn(*maker->op)) {
      value = maker->inputs[output];
    } else {
      return Squashes(*maker->op);
    }
  }
  return false;
}

Tensor LogAbove(const Tensor& x, double least) {
  // The gradient divides by it, which float16 has little room for.
  const double bound = x.dtype() == DType::kFloat16 ? 1e-4 : least;
  return Call<"Log">({Call<"Maximum">({x, ScalarLike(bound, x)})});
}

}  // namespace

void ProbabilitySpy::Record(const Op& op, TensorSpan inputs, TensorSpan outputs) {
  if (closed_) return;
  const std::lock_guard lock(mutex_);
  for (int i = 0; i < std::ssize(outputs); ++i) {
    if (!kFloating.Contains(outputs[i].dtype())) continue;
    const uint64_t id = outputs[i].id();
    if (Squashes(op)) {
      found_[id] = {op.name() == "Softmax", inputs[0]};
    } else if (CallKindOf(op) == CallKind::kCall) {
      if (CallGivesProbabilities(op, i)) found_[id] = {};
    } else if (PassesValuesOn(op) && found_.contains(inputs[i].id())) {
      found_[id] = op.name() == "Identity" ? found_[inputs[i].id()] : Squashed{};
    }
  }
}

Tensor ProbabilitySpy::LogitsOf(const Tensor& output, LabelKind labels) const {
  std::unique_lock lock(mutex_);
  const auto found = found_.find(output.id());
  if (found == found_.end()) return {};
  const Squashed squashed = found->second;
  lock.unlock();
  const bool is_binary = labels == LabelKind::kBinary;
  // These keep their gradient where a probability has been rounded to 0 or 1.
  if (squashed.logits && squashed.by_softmax != is_binary) return squashed.logits;
  const Tensor logarithm = LogAbove(output, 1e-30);
  return is_binary ? logarithm - LogAbove(1 - output, 1e-7) : logarithm;
}

}  // namespace capstan::nn::fit
