#pragma once

#include <string>
#include <vector>

#include "core/tensor.h"

namespace capstan::onnx {

Tensor TextVector(const std::vector<std::string>& texts);

}  // namespace capstan::onnx
