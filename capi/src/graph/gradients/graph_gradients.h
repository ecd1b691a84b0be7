#pragma once

#include <functional>
#include <string>
#include <vector>

#include "graph/function.h"

namespace capstan {

// The gradients to use in place of the ops' own. Either may be empty, or give null.
struct CustomGradients {
  std::function<Ref<const GradientOverride>(const Node&)> of_node;
  OpGradients in_bodies;
};

// Adds nodes, named under `prefix`, for the gradient of the sum of `ys` with respect to each of
// `xs`. `seeds` is empty or has one item for each y. The result has a null node where no y depends
// on that x. No lock is held while rules and overrides run.
std::vector<Endpoint> AddGradients(const Ref<Graph>& graph, const std::string& prefix,
                                   const std::vector<Endpoint>& ys, const std::vector<Endpoint>& xs,
                                   const std::vector<Endpoint>& seeds,
                                   const CustomGradients& custom = {});

}  // namespace capstan
