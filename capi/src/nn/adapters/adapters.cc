#include "nn/adapters/adapters.h"

#include <cmath>
#include <set>

#include "nn/adapters/substitution.h"
#include "nn/random.h"
#include "nn/tree/listings.h"
#include "nn/tree/patterns.h"
#include "nn/tree/survey.h"
#include "nn/weights.h"

namespace capstan::nn {
namespace {

// Between checking which weights have adapters and changing that. Never destroyed.
std::mutex& AttachmentMutex() {
  static auto* const mutex = new std::mutex;
  return *mutex;
}

class AdapterList final : public Layer {
 public:
  AdapterList() : Layer("Adapters") {}

 private:
  Tensors Forward(TensorSpan /*inputs*/, bool /*training*/) override {
    Fail(Code::kFailedPrecondition, "adapters cannot be called: call the model that has them");
  }
};

// Keras's attention, and ours, keep a projection's matrix with one axis split among the heads.
Dims MatrixDimsOf(const std::string& path, const Variable& weight) {
  const Tensor value = weight.Read();
  const auto is_named = [&](const char* projection) {
    return MatchesPattern(fmt::format("*{}/kernel*", projection), weight.name());
  };
  Dims dims = value.shape().dims();
  if (value.rank() == 3 && (is_named("query") || is_named("key") || is_named("value"))) {
    dims = {dims[0], dims[1] * dims[2]};
  } else if (value.rank() == 3 && is_named("output")) {
    dims = {dims[0] * dims[1], dims[2]};
  }
  Check(dims.size() == 2 && value.size() > 0 && kFloating.Contains(value.dtype()),
        "an adapter needs a floating-point matrix, and '{}' is {}", path, value);
  return dims;
}

Ref<const Adapter> NewAdapter(const Variable& weight, const Dims& matrix, int rank, double alpha) {
  // Updates of 16 bits would mostly round to nothing.
  const DType dtype = weight.dtype() == DType::kFloat64 ? DType::kFloat64 : DType::kFloat32;
  const double bound = 1 / std::sqrt(static_cast<double>(matrix[0]));
  const auto adapter = New<Adapter>();
  adapter->a = NewVariable(weight.name() + kAdapterASuffix,
                           RandomUniform(dtype, {matrix[0], rank}, -bound, bound));
  adapter->b =
      NewVariable(weight.name() + kAdapterBSuffix, Tensor::Zeros(dtype, {rank, matrix[1]}));
  adapter->scale = alpha / rank;
  return adapter;
}

std::set<uint64_t> AdapterVariableIds(const std::vector<NamedVariable>& variables) {
  std::set<uint64_t> ids;
  for (const NamedVariable& each : variables) {
    if (const Ref<const Adapter> adapter = AdapterOf(each.variable)) {
      ids.insert({adapter->a.id(), adapter->b.id()});
    }
  }
  return ids;
}

[[noreturn]] void FailOnUnmatched(const Layer& layer, const std::string& pattern,
                                  const std::vector<NamedVariable>& variables) {
  constexpr int kMostShown = 8;
  std::string matrices;
  int count = 0;
  for (const auto& [path, variable] : variables) {
    if (Variable::Of(variable).declared_shape().rank() < 2 || ++count > kMostShown) continue;
    matrices += fmt::format("{}'{}'", count > 1 ? ", " : "", path);
  }
  Fail(Code::kInvalidArgument, "no weight of {} matches '{}'; {}{}{}", layer.name(), pattern,
       count > 0 ? "it has " : "it has no matrix", matrices, count > kMostShown ? ", ..." : "");
}

std::vector<NamedVariable> ChosenWeights(const Layer& layer, std::vector<NamedVariable> variables,
                                         const std::vector<std::string>& patterns) {
  const std::set<uint64_t> of_adapters = AdapterVariableIds(variables);
  std::erase_if(variables, [&](const NamedVariable& each) {
    return of_adapters.contains(each.variable.id());
  });
  Patterns wanted(patterns);
  std::vector<NamedVariable> chosen;
  for (const NamedVariable& each : variables) {
    const Variable& variable = Variable::Of(each.variable);
    // A pattern such as *kernel* also fits the slots that a saved optimizer has.
    if (variable.role() == Variable::Role::kState && kFloating.Contains(variable.dtype())) continue;
    const bool by_path = wanted.Match(each.path);
    if (wanted.Match(variable.name()) || by_path) chosen.push_back(each);
  }
  if (const std::string* unused = wanted.Unused()) FailOnUnmatched(layer, *unused, variables);
  return chosen;
}

}  // namespace

void AttachAdapters(const Layer& layer, const std::vector<std::string>& patterns, int rank,
                    double alpha) {
  Check(!patterns.empty(), "adapters need at least one name or pattern");
  Check(rank > 0, "the rank of an adapter must be positive, got {}", rank);
  Check(std::isfinite(alpha) && alpha > 0, "alpha must be positive and finite, got {}", alpha);
  std::vector<NamedVariable> variables = layer.NamedVariables();
  const std::lock_guard lock(AttachmentMutex());
  const std::vector<NamedVariable> chosen = ChosenWeights(layer, std::move(variables), patterns);
  const FrameScope eager(EmptyFrame());
  std::vector<Ref<const Adapter>> adapters;
  for (const auto& [path, variable] : chosen) {
    Check(!AdapterOf(variable), "'{}' already has an adapter", path);
    const Variable& weight = Variable::Of(variable);
    adapters.push_back(NewAdapter(weight, MatrixDimsOf(path, weight), rank, alpha));
  }
  SetSubstitution(SubstituteForAdapters);
  for (size_t i = 0; i < chosen.size(); ++i) {
    Variable::Of(chosen[i].variable).set_trainable(false);
    SetAdapter(chosen[i].variable, adapters[i]);
  }
  NoteTreeChange();
}

Ref<Layer> AdaptersIn(const Layer& layer) {
  const std::vector<NamedVariable> variables = layer.NamedVariables();
  const std::set<uint64_t> of_adapters = AdapterVariableIds(variables);
  const auto list = New<AdapterList>();
  for (const auto& [path, variable] : variables) {
    if (of_adapters.contains(variable.id())) list->Add({path, variable});
  }
  return list;
}

void DetachAdapters(const Layer& layer, Detachment how) {
  const Survey survey = Survey::Of(layer);
  const std::lock_guard lock(AttachmentMutex());
  bool found = false;
  for (const Tensor& weight : survey.variables) {
    const Ref<const Adapter> adapter = AdapterOf(weight);
    if (!adapter) continue;
    found = true;
    // A function that a model took over is never traced again, and goes on adding the product.
    Variable& b = Variable::Of(adapter->b);
    const Tensor zeros = Tensor::Zeros(b.dtype(), b.declared_shape());
    if (how == Detachment::kMerge) Variable::Of(weight).Assign(MergedValueOf(weight));
    b.Assign(zeros);
    for (const Tensor& factor : {adapter->a, adapter->b}) {
      Variable::Of(factor).set_role(Variable::Role::kFixed);
    }
    SetAdapter(weight, nullptr);
    NoteTreeChange();
  }
  if (!found) Fail(Code::kFailedPrecondition, "{} has no adapters", layer.name());
}

}  // namespace capstan::nn
