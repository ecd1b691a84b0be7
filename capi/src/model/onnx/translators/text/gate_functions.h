#pragma once

#include <vector>

#include "model/onnx/node_call.h"
#include "nn/composites/recurrence.h"

namespace capstan::onnx {

// A recurrent node's `activations`: as many as `defaults` for each direction.
std::vector<nn::GateFunction> GateFunctionsOf(const NodeCall& n,
                                              const std::vector<std::string>& defaults,
                                              size_t directions);

// One of those functions, with the parameters that it takes, if they are given.
nn::GateFunction GateFunctionNamed(const std::string& name, std::vector<float> alpha,
                                   std::vector<float> beta);

// Limits the function's input as the node's `clip` says.
nn::GateFunction WithClip(const NodeCall& n, nn::GateFunction function);

}  // namespace capstan::onnx
