#pragma once

#include <string>

#include "core/tensor.h"

namespace capstan {

// Text for people, such as `float32[2] [12, 30]`. Large tensors show only their edges.
std::string Format(const Tensor& tensor);

}  // namespace capstan
