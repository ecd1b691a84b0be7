#pragma once

#include <string_view>

#include "core/tensor.h"
#include "core/tstring.h"

namespace capstan {

// A file that belongs to a loaded model. Ops see only a scalar string, its path, but that tensor
// stays known as an asset: a trace captures it, so a new model can save the file with it.
class Asset : public Object {
 public:
  explicit Asset(std::string_view path) : path_(path) {}

  // Null unless the tensor is one that NewPath made, or an alias of one.
  static const Asset* Of(const Tensor& tensor);

  std::string_view path() const { return path_.view(); }
  Tensor NewPath() { return Tensor::External(DType::kString, Shape(), &path_, this); }

 private:
  TString path_;
};

}  // namespace capstan
