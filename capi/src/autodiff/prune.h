#pragma once

#include <memory>

#include "autodiff/recording.h"

namespace capstan {

// Moves out the calls that a gradient may yet pass: those that lead to a tensor which is still in
// use, or whose lifetime was not followed. `recording` is left with what can be freed. If nothing
// can, it is left alone and the result is null.
std::shared_ptr<Recording> Pruned(Recording& recording);

}  // namespace capstan
