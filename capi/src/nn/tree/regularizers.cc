#include <algorithm>

#include "nn/catalog/bounds.h"
#include "nn/tree/patterns.h"
#include "nn/tree/survey.h"
#include "nn/weights.h"
#include "runtime/call.h"

namespace capstan::nn {
namespace {

// Biases and the norms' scales are vectors, but for attention's biases, which have a row a head.
bool IsKernelOrEmbedding(const Variable& variable, std::string_view path) {
  return variable.declared_shape().rank() >= 2 && !path.ends_with("bias");
}

Tensors WeightsChosenBy(const Regularizer& regularizer, const Layer& layer) {
  Patterns patterns(regularizer.patterns);
  const Survey survey = Survey::Of(layer, true);
  Tensors chosen;
  for (size_t i = 0; i < survey.variables.size(); ++i) {
    const Variable& variable = Variable::Of(survey.variables[i]);
    const std::string& path = survey.variable_paths[i];
    const bool by_path = patterns.Match(path);
    const bool by_name = patterns.Match(variable.name());
    if (regularizer.patterns.empty() ? IsKernelOrEmbedding(variable, path) : by_path || by_name) {
      chosen.push_back(survey.variables[i]);
    }
  }
  if (const std::string* unused = patterns.Unused()) {
    Fail(Code::kInvalidArgument, "the regularizer's pattern '{}' matches no weight of {}", *unused,
         layer.name());
  }
  Check(!chosen.empty() || regularizer.l1 + regularizer.l2 == 0,
        "{} has no kernel or embedding for its regularizer: give patterns for the weights you mean",
        layer.name());
  return chosen;
}

void AddPenalties(const Regularizer& regularizer, const Tensor& variable, Tensors& penalties) {
  if (regularizer.l1 == 0 && regularizer.l2 == 0) return;
  const Tensor value = Read(variable);
  const Tensor weight = value.dtype() == DType::kFloat64 ? value : Cast(value, DType::kFloat32);
  if (regularizer.l1 > 0) penalties.push_back(SumAll(Call<"Abs">({weight})) * regularizer.l1);
  if (regularizer.l2 > 0) penalties.push_back(Call<"L2Loss">({weight}) * (2 * regularizer.l2));
}

}  // namespace

std::optional<Regularizer> Layer::regularizer() const {
  regularizer_version_->Get();
  const std::lock_guard lock(TreeMutex());
  return regularizer_;
}

void Layer::SetRegularizer(std::optional<Regularizer> regularizer) {
  if (regularizer) {
    RequireNotNegative("l1", regularizer->l1);
    RequireNotNegative("l2", regularizer->l2);
  }
  const std::lock_guard lock(TreeMutex());
  regularizer_ = std::move(regularizer);
  regularizer_version_->Set(regularizer_version_->Peek() + 1);
}

Tensor Layer::RegularizationLoss() const {
  const Survey survey = Survey::Of(*this);
  // A layer is higher than any that is in it.
  std::vector<std::pair<int, const Layer*>> regularized;
  for (const Layer* layer : survey.layers) {
    if (!layer->regularizer()) continue;
    const std::lock_guard lock(TreeMutex());
    regularized.emplace_back(layer->height_, layer);
  }
  if (regularized.empty()) return {};
  std::ranges::stable_sort(regularized, {}, [](const auto& item) { return item.first; });

  CompleteSurvey(false, true);
  std::unordered_set<uint64_t> seen;
  Tensors penalties;
  for (const auto& [height, layer] : regularized) {
    const std::optional<Regularizer> regularizer = layer->regularizer();
    // One that is not built is frozen.
    if (!regularizer || !layer->Layer::IsBuilt()) continue;
    for (const Tensor& variable : WeightsChosenBy(*regularizer, *layer)) {
      if (seen.insert(variable.id()).second && Variable::Of(variable).trainable()) {
        AddPenalties(*regularizer, variable, penalties);
      }
    }
  }
  if (penalties.empty()) return {};
  const auto is_double = [](const Tensor& x) { return x.dtype() == DType::kFloat64; };
  if (std::ranges::any_of(penalties, is_double)) {
    for (Tensor& penalty : penalties) penalty = Cast(penalty, DType::kFloat64);
  }
  return capstan::Call<"AddN">(penalties);
}

}  // namespace capstan::nn
