#pragma once

#include "autodiff/sweep.h"

namespace capstan {

// An op's ConstantInputs have no gradient. A source whose only way leads through one gets a null,
// which the tape explains. Fails for one that has another way too, and so got a part of its sum.
void RequireWholeGradients(Recording& recording, const GradientRequest& request,
                           std::span<const Gradient> gradients);

}  // namespace capstan
