#pragma once

#include <functional>

#include "graph/trace.h"

// From TensorFlow 1's graphs to functions that a plan can run.

namespace capstan {

// Whether it makes an iterator, a queue or a reader that lasts from run to run.
bool MakesNamedResource(const Op& op);
// Whether a session keeps a variable or a table for a node with this op.
bool IsSessionResource(const Op& op);

// Makes those trailing arguments, with the handles that `variable_of` gives for their nodes'
// names, and turns the ops on references into ops on those resources.
Trace::Closure WithVariablesCaptured(const Ref<const Function>& function,
                                     const std::function<Tensor(const std::string&)>& variable_of);

}  // namespace capstan
