#pragma once

#include <set>
#include <string>
#include <vector>

#include "nn/optimizers/optimizer.h"
#include "nn/tree/layer.h"

namespace capstan::nn {

// What to save or restore, and the keys that it goes by. See Capstan_Checkpoint.
class Checkpoint {
 public:
  // It may be a mutable table instead.
  void Add(const std::string& name, const Tensor& variable);
  void Add(const std::string& name, const Layer& layer);
  void Add(const std::string& name, Ref<Optimizer> optimizer, std::vector<NamedVariable> variables);

  void Save(const std::string& prefix) const;
  void Restore(const std::string& prefix) const;

 private:
  struct OptimizerState {
    std::string name;
    Ref<Optimizer> optimizer;
    std::vector<NamedVariable> variables;
  };
  struct SavedTable {
    std::string key;
    Tensor handle;
    bool is_required = false;
  };
  class Restoration;

  void AddKey(std::string key, const Tensor& variable);
  void AddTable(SavedTable table);

  std::vector<std::string> layer_names_;
  std::set<std::string> keys_;
  std::vector<NamedVariable> variables_;  // By key. One that is shared has several.
  std::vector<SavedTable> tables_;
  std::vector<OptimizerState> optimizers_;
};

}  // namespace capstan::nn
