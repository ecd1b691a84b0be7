#pragma once

#include "nn/datasets/dataset.h"

struct Capstan_Dataset {
  capstan::nn::Dataset dataset;
};
