#pragma once

#include <optional>
#include <string_view>
#include <unordered_map>

#include "formats/onnx/document.h"

// Files spell an integer product as several nodes, such as a MatMul of two DequantizeLinears. The
// last of them is run as one node that reads the inputs of the others, and so gets the codes.

namespace capstan::onnx {

class Translator;

struct JoinedNode {
  Node node;  // The last of the nodes, with other inputs.
  const Translator* translator;
};

class NodeJoiner {
 public:
  explicit NodeJoiner(const Graph& graph);

  // Nothing unless `last` ends such a product.
  std::optional<JoinedNode> Join(const Node& last) const;

 private:
  // The node that makes `name`, if it is a plain `op`.
  const Node* MakerOf(const std::string& name, std::string_view op) const;
  const Tensor* Constant(const std::vector<std::string>& names, size_t i) const;
  // These two give a DequantizeLinear of 8-bit integers, or null.
  const Node* DequantizerOfActivations(const std::string& name) const;
  const Node* DequantizerOfWeights(const std::string& name, int rank, int output_axis) const;

  std::optional<JoinedNode> JoinCast(const Node& cast) const;
  std::optional<JoinedNode> JoinProduct(const Node& product) const;

  std::unordered_map<std::string_view, const Node*> makers_;
  std::unordered_map<std::string_view, const StoredTensor*> initializers_;
};

}  // namespace capstan::onnx
