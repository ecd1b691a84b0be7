#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "formats/tensorflow/graph_def/def_graph.h"
#include "proto/graph.pb.h"

namespace capstan {

// The GraphDef version of TensorFlow 2.19.
inline constexpr int kGraphDefVersion = 2129;

// Writes functions, and whatever they call, in a form that TensorFlow runs and differentiates.
class FunctionExporter {
 public:
  // New names avoid those that `out` has. The functions of `known` are left to the caller to write.
  explicit FunctionExporter(proto::FunctionDefLibrary& out, const FunctionLibrary* known = nullptr);

  // From now on, each custom gradient is traced and written too, and listed in saved_gradients().
  void SaveCustomGradients() { saves_gradients_ = true; }
  const std::vector<SavedGradient>& saved_gradients() const { return saved_gradients_; }

  // Returns the name that it has in the library: its own, unless that was taken.
  std::string Add(const Ref<const Function>& function) { return Add(function, Role::kPlain); }

  // Fills in the op and attrs of a node with these inputs and outputs.
  void WriteOp(const Op& op, TensorSpan inputs, TensorSpan outputs, proto::NodeDef* out) {
    WriteOp(op, inputs, outputs, false, out);
  }

 private:
  // TensorFlow differentiates only loops whose first two variables are a trip count and its limit.
  enum class Role : uint8_t { kPlain, kCountedCondition, kCountedBody };
  class Writer;

  std::string Add(const Ref<const Function>& function, Role role);
  void WriteOp(const Op& op, TensorSpan inputs, TensorSpan outputs, bool is_counted_loop,
               proto::NodeDef* out);

  proto::FunctionDefLibrary& out_;
  const FunctionLibrary* known_;
  std::set<std::string> taken_;
  // The references keep the addresses from being reused.
  std::map<std::pair<const Function*, Role>, std::pair<Ref<const Function>, std::string>> written_;
  bool saves_gradients_ = false;
  std::vector<SavedGradient> saved_gradients_;
};

// `node` is a visible one of a DefGraph.
void ExportNode(const Node& node, FunctionExporter& functions, proto::NodeDef* out);
void ExportGraph(const DefGraph& graph, proto::GraphDef* out);

// What ExportNode would write, without making a message of it.
Attrs VisibleAttrs(const Node& node);

}  // namespace capstan
