#pragma once

#include <vector>

#include "model/onnx/node_call.h"
#include "ops/fused/recurrent/cells.h"

namespace capstan::onnx {

// A recurrent node's `activations`: as many as `defaults` for each direction.
std::vector<GateFunction> GateFunctionsOf(const NodeCall& n,
                                          const std::vector<std::string>& defaults,
                                          size_t directions);

// Whether those are `defaults` in every direction, with no clip.
bool HasOnlyGateFunctions(const NodeCall& n, const std::vector<std::string>& defaults);

// One of those functions, with the parameters that it takes, if they are given.
GateFunction GateFunctionNamed(const std::string& name, std::vector<float> alpha,
                               std::vector<float> beta);

// Limits the function's input as the node's `clip` says.
GateFunction WithClip(const NodeCall& n, GateFunction function);

}  // namespace capstan::onnx
