#pragma once

#include <map>
#include <optional>
#include <string>

#include "core/tensor.h"
#include "formats/tensorflow/checkpoint/stored_tensors.h"
#include "formats/tensorflow/model_files.h"
#include "model/saved_model/variable_roles.h"

namespace capstan {

// The variables and mutable tables of a SavedModel's object graph, and the rest of its checkpoint.
class ObjectVariables {
 public:
  struct Entry {
    std::string key;  // In the checkpoint.
    Tensor handle;
    bool is_copy = false;  // Whether another entry has the same variable, and comes first.
  };

  explicit ObjectVariables(const ModelFiles& files);

  // By node. A variable of a dtype that we lack is left out.
  const std::map<int, Entry>& entries() const { return entries_; }

  // Gives the checkpoint's entries to the mutable tables among `values`, which are by node.
  void RestoreTables(const ModelFiles& files, const std::map<int, Tensor>& values);
  // By what their two keys in the checkpoint begin with.
  const std::map<std::string, Tensor>& tables() const { return tables_; }

  // Writes every key of the original checkpoint, those of this model with their present values.
  // Returns the message to save with it, if a variable's role has changed since the load.
  std::optional<proto::SavedModel> Save(const ModelFiles& files, Transaction& transaction) const;

 private:
  ObjectRoles PresentRoles() const;

  std::map<int, Entry> entries_;
  std::map<int, std::string> table_stems_;
  std::map<std::string, Tensor> tables_;
  ObjectRoles first_roles_;
  std::string checkpoint_graph_;  // A TrackableObjectGraph.
  StoredTensors others_;
};

}  // namespace capstan
