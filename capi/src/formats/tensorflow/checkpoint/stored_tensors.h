#pragma once

#include <functional>
#include <map>
#include <string>

#include "formats/tensorflow/checkpoint/bundle.h"

namespace capstan {

// Tensors of a checkpoint that a model does not use, kept as they are stored so that saving it
// loses nothing: those of other meta graphs, of iterators, and of dtypes that we lack.
class StoredTensors {
 public:
  using Choice = std::function<bool(const std::string& key)>;

  StoredTensors() = default;
  StoredTensors(const BundleReader& reader, const Choice& wanted);

  bool empty() const { return tensors_.empty(); }
  void Drop(const std::string& key) { tensors_.erase(key); }
  void AddTo(BundleWriter& writer, const Choice& wanted) const;

 private:
  struct Part {
    proto::BundleEntryProto entry;
    File data;  // None for a list of slices.
  };

  // By key, a tensor's own entry and those of its slices.
  std::map<std::string, std::map<std::string, Part>> tensors_;
};

}  // namespace capstan
