#pragma once

#include <string>
#include <vector>

#include "formats/tensorflow/attr_proto.h"
#include "formats/tensorflow/graph_def/def_graph.h"

// What importing a GraphDef and a FunctionDef share.

namespace capstan {

// Without the attrs that only annotate the outputs' types; see RefineFromAttrs.
Attrs ReadAttrs(const proto::NodeDef& node, FillBudget& budget);

// Adds what _output_shapes, _handle_dtypes and _handle_shapes say, unless it is in conflict.
void RefineFromAttrs(const google::protobuf::RepeatedPtrField<proto::AttrEntry>& attrs,
                     const Node& node, Graph& graph);

// Whether an edge between nodes of these ops closes a loop.
bool IsBackEdge(std::string_view from_op, std::string_view to_op);
// A Merge's op, for a node without its back edges. `names` is as kBackEdgesAttr.
Ref<const Op> LoopMerge(const Op& merge, const std::vector<std::string>& names);

}  // namespace capstan
