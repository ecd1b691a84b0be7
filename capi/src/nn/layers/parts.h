#pragma once

#include "nn/layers/built_in.h"

// Small computations that several layers and losses are made of.

namespace capstan::nn {

// The length of the last axis, which must be known and positive, of a floating-point tensor whose
// rank must be known and from `min_rank` to `max_rank`.
int64_t FeaturesOf(const Tensor& x, int min_rank = 1, int max_rank = kMaxRank);

// By the arguments `initializer` and `use_bias`.
void AddKernelAndBias(LayerBuilder& builder, const Dims& kernel, int64_t outputs);

// Reshapes `x` to the first `leading` dimensions of `like`, known or not, and then `tail`.
Tensor ReshapeAfter(const Tensor& x, const Tensor& like, int leading, const Dims& tail);

// Multiplies the last axis of `x` by a matrix, and adds `bias` unless it is absent.
Tensor Project(const Tensor& x, const Tensor& matrix, const Tensor& bias);

// Those from `first` on.
Dims AxesBeforeLast(const Tensor& x, int first);

Tensor DropOut(const Tensor& x, double rate);

// `x` itself if it is int32 or int64, or else cast from another integer dtype.
Tensor AsIndices(const Tensor& x, std::string_view name);

}  // namespace capstan::nn
