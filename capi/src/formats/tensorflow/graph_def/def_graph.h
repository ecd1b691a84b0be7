#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "formats/tensorflow/functions/function_library.h"
#include "graph/gradients/graph_gradients.h"

namespace capstan {

// A graph as TensorFlow's clients and files know it: with a function library, edges that can be
// followed forwards, and custom gradients. Clients see each node's line of replacements as one
// node, which has the first one's name and address and the latest one's contents.
class DefGraph : public Graph {
 public:
  explicit DefGraph(std::shared_ptr<FunctionLibrary> library = std::make_shared<FunctionLibrary>())
      : library_(std::move(library)) {}

  // `node` must be of a DefGraph.
  static const DefGraph& Of(const Node& node) { return static_cast<const DefGraph&>(*node.graph); }

  const std::shared_ptr<FunctionLibrary>& library() const { return library_; }

  bool IsVisible(const Node& node) const { return &Original(node) == &node; }
  // For "name" or "name:2". Fails with kNotFound.
  Endpoint OutputNamed(std::string_view name) const;
  // Whether a node has this name, or one under it.
  bool UsesScope(const std::string& scope) const;
  // `scope` itself if it is unused, or else with a number after it.
  std::string UnusedScope(const std::string& scope) const;

  // Visible nodes and the numbers of their inputs, or -1 for a control input.
  std::vector<Endpoint> ConsumersOf(Endpoint output) const;

  // Replaces the node with one that has this attr. Its outputs must stay; a call may gain more.
  void SetAttr(const Node& node, Attr attr);

  // A null gradient removes it.
  void SetGradient(const std::string& op_type, Ref<const GradientOverride> gradient);
  void SetGradient(const Node& node, Ref<const GradientOverride> gradient);
  // The graph must outlive the result.
  CustomGradients custom_gradients() const;
  void ClearGradients();

  // Gradient rules build in what they know of shapes and constants, so sessions must guard that.
  void MarkAsGradients(int first_node, int end);
  bool IsGradient(const Node& node) const;

 private:
  using Place = std::pair<int, int>;  // A visible node's id, and an index.

  void UpdateIndex() const;
  bool KnowsOpType(const std::string& op_type) const;
  Ref<const GradientOverride> GradientFor(const Node& node) const;
  Ref<const GradientOverride> GradientFor(const Op& op) const;

  const std::shared_ptr<FunctionLibrary> library_;

  mutable std::mutex index_mutex_;
  mutable int num_indexed_ = 0;
  mutable std::set<std::string_view> names_;
  mutable std::set<std::pair<Place, Place>> edges_;
  mutable std::vector<const Node*> loop_merges_;

  mutable std::mutex gradients_mutex_;
  std::map<std::string, Ref<const GradientOverride>> gradients_by_type_;
  std::map<const Node*, Ref<const GradientOverride>> gradients_by_node_;
  std::vector<bool> is_gradient_;  // By node.
};

// Fails unless each input that must be a reference is one.
void CheckNode(const NodeSpec& spec);

// Splits "name:2". Without a number, the index is 0.
std::pair<std::string_view, int> SplitOutputName(std::string_view name);

}  // namespace capstan
