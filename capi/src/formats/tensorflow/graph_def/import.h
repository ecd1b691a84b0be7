#pragma once

#include <map>
#include <string>
#include <vector>

#include "formats/tensorflow/graph_def/def_graph.h"

namespace capstan {

namespace proto {
class GraphDef;
}

struct ImportOptions {
  // A node of the GraphDef and one of its outputs, or kControl for the node itself.
  using Source = std::pair<std::string, int>;
  static constexpr int kControl = -1;

  std::string prefix = {};
  std::string default_device = {};
  bool uniquify_names = false;
  bool uniquify_prefix = false;
  std::map<Source, Endpoint> input_map = {};
  std::vector<const Node*> control_inputs = {};
  std::vector<Source> return_outputs = {};
  std::vector<std::string> return_nodes = {};
  // A node that uses a part of TensorFlow that we lack always fails only the runs that need it.
  // This does the same for any node that we cannot make sense of, such as a custom op's.
  bool defer_errors = false;
};

struct ImportResults {
  std::vector<Endpoint> outputs;
  std::vector<const Node*> nodes;
  std::vector<ImportOptions::Source> missing_sources;  // In input_map, but not in the GraphDef.
};

// Adds the functions, and then every node or none.
ImportResults ImportGraph(const proto::GraphDef& def, const ImportOptions& options,
                          DefGraph& graph);

// For FunctionLibrary, which is how everything else gets a function.
Ref<const Function> ImportFunction(const proto::FunctionDef& def, FunctionLibrary& library,
                                   FillBudget& budget);

}  // namespace capstan
