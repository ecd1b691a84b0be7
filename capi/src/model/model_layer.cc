#include "model/model_layer.h"

#include <algorithm>

#include "graph/undo.h"
#include "runtime/masks.h"
#include "runtime/variable.h"

namespace capstan {
namespace {

// Null if there is no telling.
Ref<const ModelFunction> MainFunctionOf(const Model::Contents& contents) {
  if (contents.functions.contains("__call__")) return contents.functions.at("__call__");
  const Model::Functions& signatures = contents.signatures;
  if (signatures.contains("serving_default")) return signatures.at("serving_default");
  if (signatures.size() == 1) return signatures.begin()->second;
  return signatures.empty() && contents.functions.size() == 1 ? contents.functions.begin()->second
                                                              : nullptr;
}

bool IsTrainable(const Tensor& variable) { return Variable::Of(variable).trainable(); }

}  // namespace

bool IsOfTraining(const std::string& key) {
  return key.find("/.") != key.npos || key.starts_with("optimizer/") ||
         key.starts_with("keras_api/");
}

ModelLayer::ModelLayer(Ref<Model> model) : Layer(model->format()), model_(std::move(model)) {
  Refresh();
}

void ModelLayer::AddVariablesOf(const std::string& key, const nn::Layer& layer) {
  Names keys;
  Tensors variables;
  for (auto& [path, variable] : layer.NamedVariables()) {
    // TensorFlow keys a slot under its variable, and a new model's variables have no children.
    for (size_t at = 0; (at = path.find("/.", at)) != path.npos;) path.erase(at, 1);
    keys.push_back(fmt::format("{}/{}", key, path));
    variables.push_back(variable);
  }
  model_->AddVariables(keys, variables, true);
  Refresh();
}

void ModelLayer::Refresh() {
  const std::lock_guard lock(mutex_);
  const Model::Contents contents = model_->contents();
  const auto entry = New<Entry>();
  std::vector<Part> parts;
  for (size_t i = 0; i < contents.keys.size(); ++i) {
    const Tensor& handle = contents.variables[i];
    const Variable& variable = Variable::Of(handle);
    parts.push_back({contents.keys[i], handle});
    if (variable.trainable()) entry->first_trainable.push_back(handle);
    if (variable.role() == Variable::Role::kState && kFloating.Contains(variable.dtype()) &&
        !variable.declared_shape().IsScalar() && !IsOfTraining(contents.keys[i])) {
      entry->statistics.push_back(handle);
    }
  }
  if (const Ref<const ModelFunction> function = MainFunctionOf(contents)) {
    const bool has_both =
        function->HasFlag("training", true) && function->HasFlag("training", false);
    entry->inference = has_both ? function->WithFlag("training", false) : function;
    if (has_both) entry->training = function->WithFlag("training", true);
  }
  ReplaceVariables(std::move(parts));
  entry_ = entry;
}

std::optional<std::vector<TensorType>> ModelLayer::InputTypes() const {
  const Ref<const ModelFunction> function = MainFunctionOf(model_->contents());
  return function ? std::optional(function->first().input_types) : std::nullopt;
}

Tensors ModelLayer::Forward(TensorSpan inputs, bool training) {
  std::unique_lock lock(mutex_);
  const Ref<const Entry> entry = entry_;
  lock.unlock();
  if (!entry->inference) {
    Fail(Code::kFailedPrecondition,
         "the model has no __call__, serving_default or single function to run as a layer: make it "
         "a part of a layer of your own, which calls the function that you mean");
  }
  for (const Tensor& input : inputs) {
    Check(static_cast<bool>(input), "an input of a model is missing");
    RequireNoMask(input);
  }
  // One trace cannot move some of its statistics and not others, so a frozen part keeps them all.
  const bool trains = training && entry->training &&
                      (entry->statistics.empty() ||
                       (trainable() && std::ranges::all_of(entry->first_trainable, IsTrainable)));
  if (!trains) return entry->inference->Call(CurrentFrame(), std::nullopt, inputs);
  for (const Tensor& statistic : entry->statistics) UndoLog::NoteStatistic(statistic);
  return entry->training->Call(CurrentFrame(), std::nullopt, inputs);
}

}  // namespace capstan
