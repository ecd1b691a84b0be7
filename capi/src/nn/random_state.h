#pragma once

#include "core/tensor.h"

// The place of the process-wide random stream, so that a resumed run draws what an unbroken one
// does.

namespace capstan::nn {

Tensor RandomState();
// Ranks may be seeded apart, so another rank's state gives only how far the stream has gone.
void SetRandomState(const Tensor& state);

}  // namespace capstan::nn
