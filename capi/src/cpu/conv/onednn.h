#pragma once

#include <cstddef>

#include "cpu/conv/convolution.h"

// All that the library asks of oneDNN: float32 convolutions, each on one of our threads.

namespace capstan::cpu::onednn {

// Returns false, having written nothing, if oneDNN has no tuned code for the case or the batch does
// not divide among the threads.
bool Convolve(const Convolution& convolution);

// Each host thread keeps its most recently used primitives, so that threads never wait for each
// other. They share the generated code through oneDNN's own cache.
inline constexpr size_t kMaxCachedPlans = 256;
size_t CachedPlans();

}  // namespace capstan::cpu::onednn
