#pragma once

#include "nn/tree/layer.h"

// Layers that are made of others.

namespace capstan::nn {

// See Capstan_NewBidirectional. `merge` is an option of the choice MergeMode.
Ref<Layer> NewBidirectional(Ref<Layer> forward, std::string_view merge);

// Adds the output of `inner` to its first input, or to what `shortcut`, if any, makes of that.
Ref<Layer> NewResidual(Ref<Layer> inner, Ref<Layer> shortcut = nullptr);

}  // namespace capstan::nn
