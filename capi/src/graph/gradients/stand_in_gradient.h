#pragma once

#include "graph/trace.h"

namespace capstan {

// Makes a graph's custom gradient serve an op in a function's body. `custom` expects a node of the
// graph that `outer` adds to, so it gets a copy of the op on placeholders. The nodes that it adds
// there are then repeated in the body's backward function.
Ref<const GradientOverride> ByStandIn(Ref<const GradientOverride> custom, Ref<Trace> outer);

}  // namespace capstan
