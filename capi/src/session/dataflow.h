#pragma once

#include "graph/function.h"

namespace capstan {

// An op that runs a function which has TensorFlow 1's control flow. Fails, naming a node, unless
// its loops nest properly.
Ref<const Op> PrepareDataflow(const Function& function);

}  // namespace capstan
