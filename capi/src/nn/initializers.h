#pragma once

#include <string_view>

#include "core/tensor.h"

namespace capstan::nn {

// Draws a weight by an option of the choice Initializer, in the current frame.
Tensor InitialValue(std::string_view initializer, DType dtype, const Dims& dims);

}  // namespace capstan::nn
