#pragma once

#include <map>
#include <optional>
#include <string>

#include "core/tensor.h"
#include "formats/tensorflow/model_files.h"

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

  // Writes every key of the original checkpoint, the variables with their present values.
  void Save(Transaction& transaction) const;

 private:
  std::map<int, Entry> entries_;
  std::map<std::string, Tensor> others_;
  std::optional<Error> unreadable_;
};

}  // namespace capstan
