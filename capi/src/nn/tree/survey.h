#pragma once

#include <mutex>

#include "nn/tree/layer.h"

namespace capstan::nn {

// One lock guards the links of every layer, since trees share nodes.
std::mutex& TreeMutex();

// Each distinct layer and variable of a tree, in order. Make it under TreeMutex. It then reads only
// what Layer's own destructor ends, which takes that lock, so the root may be about to go.
class Survey {
 public:
  explicit Survey(bool with_paths = false) : with_paths_(with_paths) {}

  // Takes the lock itself, and keeps the layers alive. The caller must have a reference to `root`.
  static Survey Of(const Layer& root, bool with_paths = false);

  void Visit(const Layer& layer, const std::string& path = "");

  // The rest need the lock.
  static std::vector<const Layer*> SelfAndAncestors(const Layer& layer);
  // The variables that are trainable, and listed by no tree that `layer` is in.
  static std::vector<Layer::Use> StraysAmong(const Layer& layer, std::vector<Layer::Use> uses);
  // Fails with kFailedPrecondition if a layer here has used a weight that is still stray.
  void RequireNoStrays() const;

  std::vector<const Layer*> layers;
  Tensors variables;
  // Empty unless they were asked for. The root's own path is empty.
  std::vector<std::string> layer_paths;
  std::vector<std::string> variable_paths;

 private:
  bool with_paths_;
  std::unordered_set<const Layer*> seen_;
  std::unordered_set<uint64_t> ids_;
  std::vector<Ref<const Layer>> held_;
};

[[noreturn]] void FailOnStray(std::string_view layer, std::string_view stray);

}  // namespace capstan::nn
