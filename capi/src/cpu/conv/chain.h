#pragma once

#include <span>

#include "cpu/conv/convolution.h"

// Convolutions of which each reads the output of the one before. If they are light and their images
// large, memory sets their pace. So a thread takes a few rows through all of them, and the images
// between them are never whole.

namespace capstan::cpu {

// Whether it pays to add `next` to `chain`, which may be empty. Only their shapes count.
bool JoinsChain(std::span<const Convolution> chain, const Convolution& next);
// Whether its output is so large that it pays to pass that on in bands.
bool OutgrowsCache(const Convolution& convolution);

// Each has joined those before it. Only the first has an input, and none has an output: so the
// offset of a residual is its address. The last one's output goes to `result`.
void ConvolveChain(std::span<const Convolution> chain, void* result);

}  // namespace capstan::cpu
