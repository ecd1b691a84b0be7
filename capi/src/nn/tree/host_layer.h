#pragma once

#include "autodiff/callback.h"
#include "nn/tree/layer.h"

namespace capstan::nn {

// A layer that the host computes. See Capstan_NewHostLayer for the callbacks; two may be null.
Ref<Layer> NewHostLayer(std::string name, Ref<const Callback> forward, Ref<const Callback> is_built,
                        Ref<const Callback> inspect);

}  // namespace capstan::nn
