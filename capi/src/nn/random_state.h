#pragma once

#include "core/tensor.h"

// The place of the process-wide random stream, so that a resumed run draws what an unbroken one
// does.

namespace capstan::nn {

Tensor RandomState();
// Another rank's state tells a seeded rank only how far its own stream has gone. An unseeded rank
// derives its stream from that state, so one rank's checkpoint serves them all.
void SetRandomState(const Tensor& state);

}  // namespace capstan::nn
