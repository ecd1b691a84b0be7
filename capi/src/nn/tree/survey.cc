#include "nn/tree/survey.h"

#include <algorithm>

#include "runtime/variable.h"

namespace capstan::nn {

std::mutex& TreeMutex() {
  // Never destroyed: the host may free a layer while the process exits.
  static auto* const mutex = new std::mutex;
  return *mutex;
}

Survey Survey::Of(const Layer& root, bool with_paths) {
  Survey survey(with_paths);
  const std::lock_guard lock(TreeMutex());
  survey.Visit(root);
  survey.held_.assign(survey.layers.begin(), survey.layers.end());
  return survey;
}

void Survey::Visit(const Layer& layer, const std::string& path) {
  if (!seen_.insert(&layer).second) return;
  layers.push_back(&layer);
  if (with_paths_) layer_paths.push_back(path);
  for (const Layer::Part& part : layer.parts_) {
    std::string inner;
    if (with_paths_) inner = path.empty() ? part.name : path + "/" + part.name;
    if (part.layer) {
      Visit(*part.layer, inner);
    } else if (ids_.insert(part.variable.id()).second) {
      variables.push_back(part.variable);
      if (with_paths_) variable_paths.push_back(std::move(inner));
    }
  }
}

std::vector<const Layer*> Survey::SelfAndAncestors(const Layer& layer) {
  std::vector<const Layer*> found = {&layer};
  std::unordered_set<const Layer*> seen;
  for (size_t i = 0; i < found.size(); ++i) {
    for (const Layer* parent : found[i]->parents_) {
      if (seen.insert(parent).second) found.push_back(parent);
    }
  }
  return found;
}

std::vector<bool> Survey::AreStray(const Layer& layer, TensorSpan variables) {
  std::vector<bool> stray(variables.size());
  for (size_t i = 0; i < stray.size(); ++i) stray[i] = Variable::Of(variables[i]).trainable();
  Survey family;
  for (const Layer* member : SelfAndAncestors(layer)) {
    if (std::find(stray.begin(), stray.end(), true) == stray.end()) break;
    family.Visit(*member);
    for (size_t i = 0; i < stray.size(); ++i) stray[i] = stray[i] && !family.Met(variables[i]);
  }
  return stray;
}

void Survey::RequireNoStrays() const {
  for (const Layer* layer : layers) {
    for (const Layer::Use& use : layer->strays_) {
      if (AreStray(*layer, {&use.variable, 1})[0]) FailOnStray(layer->name(), use.place);
    }
  }
}

void FailOnStray(std::string_view layer, std::string_view stray) {
  Fail(Code::kFailedPrecondition,
       "{} uses {}, which is not a part of it and so would never be trained or saved: register it "
       "with AddLayer or AddVariable (add, in Java), or freeze it if it is not to be trained",
       layer, stray);
}

}  // namespace capstan::nn
