#pragma once

#include <map>
#include <optional>
#include <string>

#include "core/tensor.h"
#include "formats/tensorflow/checkpoint/stored_tensors.h"
#include "formats/tensorflow/model_files.h"
#include "model/saved_model/variable_roles.h"

namespace capstan {

// The variables of a SavedModel's object graph, and the rest of its checkpoint.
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

  // Writes every key of the original checkpoint, the variables with their present values. Returns
  // the message to save with it, if a variable's role has changed since the load.
  std::optional<proto::SavedModel> Save(const ModelFiles& files, Transaction& transaction) const;

 private:
  ObjectRoles PresentRoles() const;

  std::map<int, Entry> entries_;
  ObjectRoles first_roles_;
  std::string checkpoint_graph_;  // A TrackableObjectGraph.
  StoredTensors others_;
};

}  // namespace capstan
