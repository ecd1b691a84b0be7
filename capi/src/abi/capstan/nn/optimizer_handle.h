#pragma once

#include "nn/optimizers/optimizer.h"

struct Capstan_Optimizer : capstan::nn::Optimizer {
  using Optimizer::Optimizer;
};
