#pragma once

#include <deque>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "runtime/debug/origin.h"
#include "runtime/table/op.h"

namespace capstan {

class Graph;
struct Node;

struct Endpoint {
  const Node* node = nullptr;
  int index = 0;

  bool operator==(const Endpoint&) const = default;
};

struct NodeSpec {
  std::string name;
  Ref<const Op> op;
  std::vector<Endpoint> inputs;
  std::vector<const Node*> control_inputs = {};
  std::string device = {};
  Ref<const OpOrigin> origin = nullptr;
};

// A node lives as long as its graph, at one address.
struct Node : NodeSpec {
  const Graph* graph = nullptr;
  int id = 0;  // Its place in the order of creation, which is after all its inputs.
  int num_outputs = 0;

 private:
  friend class Graph;

  Tensors outputs_;
  const Node* original_ = nullptr;  // The first of its line of replacements.
  const Node* latest_ = nullptr;    // On that first node: the last of the line.
};

// Nodes with inferred types. A graph only grows, so any thread may add to it or read it, and no
// lock is held between calls.
class Graph : public Object {
 public:
  Graph();

  uint64_t id() const { return id_; }

  // Checks the inputs and infers the outputs. An error names the node. A name that is taken is an
  // error for Add; AddUnique appends a number to it.
  const Node& Add(NodeSpec spec) { return Insert(std::move(spec), false); }
  const Node& AddUnique(NodeSpec spec) { return Insert(std::move(spec), true); }

  // The Const node for a tensor whose value is known, added under `name` the first time. So all who
  // use, feed or differentiate that tensor mean one node.
  Endpoint ConstantFor(const Tensor& tensor, const std::string& name);

  int num_nodes() const;
  const Node& node(int id) const;
  // Null if there is none.
  const Node* Find(const std::string& name) const;

  // The symbolic tensor for an output, and back. Both fail for one that is not of this graph.
  Tensor TensorOf(Endpoint output) const;
  Endpoint EndpointOf(const Tensor& tensor) const;
  Tensors InputsOf(const Node& node) const;
  Tensors OutputsOf(const Node& node) const;

  // Adds what the caller knows of an output's shape, and its handle data if `type` has any. Nodes
  // added later see it. Fails if it conflicts with what was inferred.
  void Refine(Endpoint output, const TensorType& type);

  // Differentiating a call, branch or loop needs a forward node that also returns saved values.
  // That replacement has the old node's inputs and outputs as a prefix of its own. Whoever runs or
  // exports the graph uses Latest(node) for every node, so no side effect happens twice.
  void Replace(const Node& old, const Node& replacement);
  const Node& Latest(const Node& node) const;
  // The first node of the line, whose name and place the latest one takes.
  const Node& Original(const Node& node) const;

 private:
  const Node& Insert(NodeSpec spec, bool make_name_unique);
  std::string ReserveName(const std::string& name, bool make_unique);
  void CheckOwns(Endpoint output) const;

  const uint64_t id_;
  mutable std::mutex mutex_;
  std::deque<Node> nodes_;
  std::unordered_map<std::string, const Node*> by_name_;
  std::unordered_map<std::string, int> last_suffix_;
  std::mutex constants_mutex_;
  std::unordered_map<uint64_t, Endpoint> constants_;  // By the id of the tensor.
};

// The attrs that an op was prepared with, and its defaults.
Attrs GivenAttrs(const Op& op);

// Runs `body`, and puts the node's name before any error.
template <typename Body>
auto AtNode(std::string_view name, const Body& body) {
  try {
    return body();
  } catch (Error& error) {
    error.Prefix(fmt::format("node '{}'", name));
    throw;
  }
}

}  // namespace capstan
