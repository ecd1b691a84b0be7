#pragma once

#include "formats/safetensors/header.h"
#include "nn/tree/layer.h"

// A layer's variables, to and from safetensors files. See capstan/weights.h.

namespace capstan::nn {

void SaveWeights(const Layer& layer, const std::string& path, const safetensors::Metadata& metadata,
                 int64_t max_shard_bytes);

// Assigns all but the skipped, or none.
void LoadWeights(const Layer& layer, const std::string& path,
                 const std::vector<std::string>& skipped);

}  // namespace capstan::nn
