#pragma once

#include <string>
#include <vector>

#include "graph/dataflow/flow.h"

// A Graph has no cycles, and knows only the ops in our table. What a GraphDef says beyond that is
// kept in attrs with this prefix, which never reach a file or a client.

namespace capstan {

inline constexpr std::string_view kPrivateAttrPrefix = "_capstan_";
// On a call whose node had the function's name as its op type.
inline constexpr char kDirectCallAttr[] = "_capstan_direct_call";
// On the exported nodes that DefGraph::IsGradient holds for. TensorFlow ignores it.
inline constexpr char kIsGradientAttr[] = "_gradient_assumes_shapes";
// The op of a node that cannot run. Its attrs keep the NodeDef and the reason.
inline constexpr char kUnsupportedOp[] = "_Unsupported";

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

// The functions that its attrs name.
std::vector<const FunctionRef*> FunctionRefsIn(const AttrValue& value);
// Calls `change` on a copy of each function that the value names.
AttrValue WithFunctions(const AttrValue& value, const std::function<void(FunctionRef&)>& change);

}  // namespace capstan
