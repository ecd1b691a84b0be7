#pragma once

#include "runtime/table/op_context.h"

namespace capstan {

// As Widened, for an op that sums products. Its factors may be multiplied as bfloat16s if they are
// such, or if they are float32 and the frame allows it.
KernelFn AsProduct(KernelFn kernel);

}  // namespace capstan
