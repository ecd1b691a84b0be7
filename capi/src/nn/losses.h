#pragma once

#include "core/tensor.h"

// See capstan/loss.h. Each loss gives one value for each example.

namespace capstan::nn {

Tensor MeanSquaredError(const Tensor& labels, const Tensor& predictions);
Tensor MeanAbsoluteError(const Tensor& labels, const Tensor& predictions);
Tensor HuberLoss(const Tensor& labels, const Tensor& predictions, double delta);
Tensor BinaryCrossEntropy(const Tensor& labels, const Tensor& logits);
Tensor CategoricalCrossEntropy(const Tensor& labels, const Tensor& logits);
Tensor SparseCategoricalCrossEntropy(const Tensor& labels, const Tensor& logits);

// The values are Capstan_Reduction's.
enum class Reduction : uint8_t { kMean, kSum, kNone };

Tensor Reduce(const Tensor& losses, Reduction reduction);

}  // namespace capstan::nn
