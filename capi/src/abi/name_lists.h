#pragma once

#include <string>
#include <vector>

#include "abi/boundary.h"
#include "core/tstring.h"

// A list of names crosses the boundary as a string tensor of rank 1.

namespace capstan::abi {

inline std::vector<std::string> RequireNames(TFE_TensorHandle* handle, const char* name) {
  const Tensor& tensor = RequireTensor(handle, name);
  Check(tensor.dtype() == DType::kString && tensor.rank() == 1 && tensor.Known() != nullptr,
        "{} must be a vector of strings with known values, got {}", name, tensor);
  std::vector<std::string> names;
  for (const TString& text : tensor.Known()->elements<TString>()) names.emplace_back(text.view());
  return names;
}

inline std::vector<std::string> NamesOrNone(TFE_TensorHandle* handle, const char* name) {
  return handle != nullptr ? RequireNames(handle, name) : std::vector<std::string>();
}

inline Tensor NamesToTensor(const std::vector<std::string>& names) {
  Tensor tensor = Tensor::Allocate(DType::kString, {std::ssize(names)});
  for (size_t i = 0; i < names.size(); ++i) tensor.data<TString>()[i] = std::string_view(names[i]);
  return tensor;
}

inline TFE_TensorHandle* NamesToHandle(const std::vector<std::string>& names) {
  return ToHandle(NamesToTensor(names));
}

}  // namespace capstan::abi
