#pragma once

#include <string>
#include <vector>

#include "nn/tree/layer.h"

// Low-rank adapters on the weights of a layer tree. See capstan/weights.h.

namespace capstan::nn {

// Attaches all or none.
void AttachAdapters(const Layer& layer, const std::vector<std::string>& patterns, int rank,
                    double alpha);

// A layer that cannot be called, whose parts are the adapters' variables under their paths.
Ref<Layer> AdaptersIn(const Layer& layer);

enum class Detachment : uint8_t { kMerge, kDiscard };
void DetachAdapters(const Layer& layer, Detachment how);

}  // namespace capstan::nn
