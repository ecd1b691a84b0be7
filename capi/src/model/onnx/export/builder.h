#pragma once

#include <functional>
#include <map>
#include <set>
#include <unordered_map>

#include "formats/onnx/document.h"
#include "model/onnx/export/operand.h"
#include "runtime/table/attr.h"

namespace capstan::onnx::exporter {

// Collects the nodes of a graph and its subgraphs. While it lives, it is the thread's current one.
class Builder {
 public:
  Builder();
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;
  ~Builder();

  static Builder& Current();

  // `wanted` itself if no value has that name yet.
  std::string NewName(const std::string& wanted);
  Operand AddWeight(const std::string& name, const Tensor& value);
  // The name of the value as it is stored.
  std::string NameOf(const Operand& x);
  // Names the node's outputs. One that is there already is not added again.
  std::vector<std::string> Add(Node node, int num_outputs);
  // The node of the innermost graph that gives the value, or null.
  const Node* ProducerOf(const std::string& name) const;

  // The nodes that `fill` adds go to a graph of their own, which sees the values around it.
  Graph Subgraph(const std::string& name, const std::function<void(Graph&)>& fill);
  // The outermost graph.
  Graph Finish();

  // What each Reshape was given, by the name of its result.
  std::unordered_map<std::string, Operand> reshaped;

 private:
  struct Level {
    std::vector<Node> nodes;
    std::unordered_map<std::string, size_t> by_content;
    std::unordered_map<std::string, size_t> by_output;
  };

  Builder* const outer_;
  std::vector<Level> levels_;
  std::vector<StoredTensor> weights_;
  std::vector<Node> constants_;
  std::unordered_map<std::string, std::string> constant_names_;
  std::set<std::string> names_;
  std::map<std::string, int> suffixes_;
};

Attribute AttributeOf(const Attr& attr);

}  // namespace capstan::onnx::exporter
