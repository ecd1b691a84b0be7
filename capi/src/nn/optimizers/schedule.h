#pragma once

#include <functional>
#include <vector>

#include "core/tensor.h"

namespace capstan::nn {

// Computes, with ops, the float64 factor on the learning rate from the int64 step number.
// An empty one is constant. capstan/optimizer.h gives the formulas.
using Schedule = std::function<Tensor(const Tensor& step)>;

Schedule ExponentialSchedule(int64_t decay_steps, double decay_rate, bool staircase);
Schedule PiecewiseSchedule(const Dims& boundaries, const std::vector<double>& factors);
Schedule CosineSchedule(int64_t warmup_steps, int64_t decay_steps, double final_factor);

}  // namespace capstan::nn
