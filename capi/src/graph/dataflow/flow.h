#pragma once

#include <string>
#include <vector>

#include "graph/function.h"

// TensorFlow 1's control flow, in a Graph, which has no cycles.

namespace capstan {

// On a loop's Merge, which holds only its other inputs. For each input in the file: the name of
// the NextIteration node that it comes from, or an empty string.
inline constexpr char kBackEdgesAttr[] = "_capstan_back_edges";

// The part that an op plays in TensorFlow 1's control flow, whether on values or on references.
enum class FlowRole : uint8_t { kNone, kSwitch, kMerge, kEnter, kExit, kNextIteration, kLoopCond };

FlowRole FlowRoleOf(std::string_view op_name);
// Null unless the op has kBackEdgesAttr.
const std::vector<std::string>* BackEdgesOf(const Op& op);
// The inputs of the node that runs in this one's place, with its back edges.
std::vector<Endpoint> InputsWithBackEdges(const Node& node);

// As Function's constructor, but it also keeps what the back edges of loops need.
Ref<const Function> PruneWithLoops(const Graph& graph, FunctionSpec spec);

}  // namespace capstan
