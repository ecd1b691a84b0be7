#pragma once

#include "nn/tree/layer.h"

namespace capstan::nn {

// Gives each layer the outputs of the one before. Their names are their positions.
Ref<Layer> NewSequential(std::vector<Ref<Layer>> layers);

}  // namespace capstan::nn
