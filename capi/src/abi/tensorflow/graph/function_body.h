#pragma once

#include <string>
#include <vector>

#include "formats/tensorflow/graph_def/def_graph.h"
#include "proto/graph.pb.h"

namespace capstan::abi {

// What TF_GraphToFunction is given. Either list of names may be empty.
struct GraphPart {
  std::vector<const Node*> body;
  std::vector<Endpoint> inputs;
  std::vector<Endpoint> outputs;
  std::vector<const Node*> control_outputs;
  std::vector<std::string> output_names;
  std::vector<std::string> control_output_names;
};

// Has TensorFlow's names, which clients rely on, and keeps the nodes that nothing uses. Functions
// that it calls and the graph's library lacks are added to `helpers`.
proto::FunctionDef ToFunctionDef(const DefGraph& graph, const std::string& name,
                                 const GraphPart& part, proto::FunctionDefLibrary& helpers);

}  // namespace capstan::abi
