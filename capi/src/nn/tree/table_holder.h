#pragma once

#include <map>
#include <string>

#include "core/tensor.h"

namespace capstan::nn {

// A layer with mutable lookup tables, which a checkpoint holds beside its variables.
class TableHolder {
 public:
  // Their handles, by their paths in the layer.
  virtual std::map<std::string, Tensor> Tables() const = 0;

 protected:
  ~TableHolder() = default;
};

}  // namespace capstan::nn
