#pragma once

#include "graph/function.h"

namespace capstan {

// The same function with each fused op replaced by its body, as files need it. The functions that
// it calls are left as they are. Null if it has no fused op.
Ref<const Function> WithFusedOpsExpanded(const Function& function);

}  // namespace capstan
