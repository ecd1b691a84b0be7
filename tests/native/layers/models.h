#pragma once

#include <string>
#include <vector>

#include "model/model.h"
#include "nn/tree/layer.h"
#include "support/programs.h"

namespace capstan::testing {

// From calls such as "Dense(units=2)". "Bidirectional(sum)" and "Residual()" wrap the layer before
// them, and "Regularize(l1 l2)" applies to it. Several layers make a Sequential.
Ref<nn::Layer> LayerOf(const std::vector<std::string>& calls);

// Builds the layer, and gives every variable values that are far from its first ones.
Ref<nn::Layer> WithRandomWeights(Ref<nn::Layer> layer, const Tensors& inputs);

// The tensors' types, with the first `count` dimensions unknown, but for the features.
std::vector<TensorType> WithUnknownLengths(const Tensors& tensors, int count);

// What a program that uses the layer gives after it is saved to a file of that name, and loaded.
Program Reloaded(const Program& program, const std::vector<TensorType>& signature,
                 const nn::Layer& layer, const std::string& file);

// Steps [begin, end) of the second axis.
Tensor StepsOf(const Tensor& x, int64_t begin, int64_t end);

}  // namespace capstan::testing
