#pragma once

#include "nn/layers/built_in.h"

namespace capstan::nn {

// A layer norm over the last axis, or without `centers` an RMS norm, as a part of a layer that has
// the argument `epsilon`.
struct FeatureNorm {
  void AddWeights(LayerBuilder& b) const;
  Tensor Apply(const LayerCall& c, const Tensor& input) const;

  std::string prefix = {};  // Of its variables' names.
  bool centers = true;
  bool has_offset = true;
};

}  // namespace capstan::nn
