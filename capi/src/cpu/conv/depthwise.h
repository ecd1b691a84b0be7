#pragma once

#include "cpu/conv/convolution.h"

namespace capstan::cpu {

// For a depthwise convolution that has one output channel for each input channel, and its places
// first. It returns false unless the filter is one of the usual few for float32 images, and also if
// the filter's gradient is not finite.
bool ConvolveChannelsByLines(const Convolution& convolution);

}  // namespace capstan::cpu
