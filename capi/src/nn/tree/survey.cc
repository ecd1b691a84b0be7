#include "nn/tree/survey.h"

#include <algorithm>

#include "runtime/adapter.h"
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
  const auto list = [&](const Tensor& variable, const std::string& stem, const char* suffix) {
    if (!ids_.insert(variable.id()).second) return;
    variables.push_back(variable);
    if (with_paths_) variable_paths.push_back(stem + suffix);
  };
  for (const Layer::Part& part : layer.parts_) {
    std::string inner;
    if (with_paths_) inner = path.empty() ? part.name : path + "/" + part.name;
    if (part.layer) {
      Visit(*part.layer, inner);
      continue;
    }
    list(part.variable, inner, "");
    if (const Ref<const Adapter> adapter = AdapterOf(part.variable)) {
      list(adapter->a, inner, kAdapterASuffix);
      list(adapter->b, inner, kAdapterBSuffix);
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

std::vector<Layer::Use> Survey::StraysAmong(const Layer& layer, std::vector<Layer::Use> uses) {
  std::erase_if(uses,
                [](const Layer::Use& use) { return !Variable::Of(use.variable).trainable(); });
  Survey family;
  for (const Layer* member : SelfAndAncestors(layer)) {
    if (uses.empty()) break;
    family.Visit(*member);
    std::erase_if(uses,
                  [&](const Layer::Use& use) { return family.ids_.contains(use.variable.id()); });
  }
  return uses;
}

void Survey::RequireNoStrays() const {
  for (const Layer* layer : layers) {
    if (layer->strays_.empty()) continue;
    const std::vector<Layer::Use> strays = StraysAmong(*layer, layer->strays_);
    if (!strays.empty()) FailOnStray(layer->name(), strays[0].place);
  }
}

void FailOnStray(std::string_view layer, std::string_view stray) {
  Fail(Code::kFailedPrecondition,
       "{} uses {}, which is not a part of it and so would never be trained or saved: register it "
       "with AddLayer or AddVariable (add, in Java), or freeze it if it is not to be trained",
       layer, stray);
}

}  // namespace capstan::nn
