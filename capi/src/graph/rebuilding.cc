#include "graph/rebuilding.h"

#include <algorithm>

#include "runtime/call.h"

namespace capstan {

bool HasOp(const Function& function, const std::function<bool(const Op&)>& matches) {
  return std::ranges::any_of(function.instructions(),
                             [&](const auto& instruction) { return matches(*instruction.op); });
}

Endpoint AddArgument(Graph& graph, const std::string& name, const TensorType& type) {
  const Endpoint argument{
      &graph.AddUnique({"_" + name, Prepare(OpDefOf<"Placeholder">(), {{"dtype", type.dtype}})})};
  graph.Refine(argument, type);
  return argument;
}

FunctionSpec SpecLike(const Function& like, Graph& graph) {
  FunctionSpec spec{like.name(),         {},          {}, {}, like.argument_names(),
                    like.result_names(), like.attrs()};
  for (int i = 0; i < like.num_arguments(); ++i) {
    spec.arguments.push_back(AddArgument(graph, like.argument_names()[i], like.value(i).type()));
  }
  return spec;
}

}  // namespace capstan
