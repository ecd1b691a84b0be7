#pragma once

#include <string>
#include <unordered_map>

#include "formats/onnx/document.h"

// Exporters store equal tensors once, such as the scales of norms that were never trained. These
// give each its own initializer again, which shares the memory until one of them is written.

namespace capstan::onnx {

// Hands out names that it has not seen before.
class UniqueNames {
 public:
  void Reserve(const std::string& name) { suffixes_.try_emplace(name, 0); }
  // `wanted`, or that with a number after it.
  std::string Take(const std::string& wanted);

 private:
  std::unordered_map<std::string, int64_t> suffixes_;  // The last that was tried.
};

// PyTorch's TorchScript exporter leaves an Identity node whose output has the lost tensor's name.
void SeparateAliases(Graph& graph);

// Its newer exporter leaves no sign. But a batch norm's statistic that is also a scale or an offset
// cannot have been one tensor, and must not be trained with it.
void SeparateStatistics(Graph& graph);

}  // namespace capstan::onnx
