#pragma once

#include <string>
#include <vector>

#include "graph/graph.h"

// A Graph has no cycles, and knows only the ops in our table. What a GraphDef says beyond that is
// kept in the attrs below, which never reach a file or a client.

namespace capstan {

inline constexpr std::string_view kPrivateAttrPrefix = "_capstan_";
// On a call whose node had the function's name as its op type.
inline constexpr char kDirectCallAttr[] = "_capstan_direct_call";
// On a loop's Merge, which holds only its other inputs. For each input in the file: the name of
// the NextIteration node that it comes from, or an empty string.
inline constexpr char kBackEdgesAttr[] = "_capstan_back_edges";
// The op of a node that cannot run. Its attrs keep the NodeDef and the reason.
inline constexpr char kUnsupportedOp[] = "_Unsupported";

// The part that an op plays in TensorFlow 1's control flow, whether on values or on references.
enum class FlowRole : uint8_t { kNone, kSwitch, kMerge, kEnter, kExit, kNextIteration, kLoopCond };

FlowRole FlowRoleOf(std::string_view op_name);
// Null unless the op has kBackEdgesAttr.
const std::vector<std::string>* BackEdgesOf(const Op& op);
// The inputs of the node that runs in this one's place, with its back edges.
std::vector<Endpoint> InputsWithBackEdges(const Node& node);

// The op type that a NodeDef gives.
const std::string& OpTypeOf(const Op& op);

// Where a flat input or output of a call with `num_inputs` inputs sits in the op's signature.
struct ArgPlace {
  const ArgDef* arg = nullptr;
  int index = 0;
};
std::vector<ArgPlace> ArgPlaces(const Op& op, const std::vector<ArgDef>& args, size_t num_inputs);

// Whether the output is a TensorFlow 1 reference.
bool IsRef(Endpoint output);

// The attrs that an op was prepared with, and its defaults.
Attrs GivenAttrs(const Op& op);
// The functions that its attrs name.
std::vector<const FunctionRef*> FunctionRefsIn(const AttrValue& value);
// Calls `change` on a copy of each function that the value names.
AttrValue WithFunctions(const AttrValue& value, const std::function<void(FunctionRef&)>& change);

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
