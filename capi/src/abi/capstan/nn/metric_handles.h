#pragma once

#include "nn/losses.h"
#include "nn/metrics/metric.h"

// Copy the reference before a call: the host's code may run, and is free to delete the handle.

struct Capstan_LossObject {
  capstan::Ref<const capstan::nn::LossObject> loss;
};

struct Capstan_Metric {
  capstan::Ref<capstan::nn::Metric> metric;
};
