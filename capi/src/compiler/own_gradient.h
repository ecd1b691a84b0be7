#pragma once

#include "graph/dependencies.h"

namespace capstan {

// Whether a tape differentiates the op otherwise than its type says, so that it has to stay.
inline bool HasOwnGradient(const Op& op) {
  return op.gradient_override() != nullptr ||
         (op.name().starts_with("Identity") && ForwardedInput(op, 0) < 0);
}

}  // namespace capstan
