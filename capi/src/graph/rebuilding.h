#pragma once

#include "graph/function.h"

// For making one function from another.

namespace capstan {

bool HasOp(const Function& function, const std::function<bool(const Op&)>& matches);

// Adds a placeholder of that type.
Endpoint AddArgument(Graph& graph, const std::string& name, const TensorType& type);
// A function with the name and parameters of `like`, whose arguments are added to `graph`.
FunctionSpec SpecLike(const Function& like, Graph& graph);

}  // namespace capstan
