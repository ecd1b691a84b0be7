#pragma once

#include <string_view>

#include "core/tensor.h"

namespace capstan::nn {

// Applies an option of the choice Activation, in the current frame.
Tensor Activate(std::string_view activation, const Tensor& x);

}  // namespace capstan::nn
