#pragma once

#include "abi/boundary.h"
#include "nn/optimizers/optimizer.h"
#include "nn/tree/layer.h"

struct Capstan_Layer {
  capstan::Ref<capstan::nn::Layer> layer;
};

struct Capstan_Optimizer {
  capstan::Ref<capstan::nn::Optimizer> optimizer;
};

// Either may run the host's code, which is free to delete the handle meanwhile.

namespace capstan::abi {

inline Ref<nn::Layer> HeldLayer(Capstan_Layer* layer, const char* name = "layer") {
  return Require(layer, name).layer;
}

inline Ref<nn::Optimizer> HeldOptimizer(Capstan_Optimizer* optimizer) {
  return Require(optimizer, "optimizer").optimizer;
}

}  // namespace capstan::abi
