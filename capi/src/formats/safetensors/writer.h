#pragma once

#include "core/tensor.h"
#include "formats/safetensors/header.h"

namespace capstan::safetensors {

// Replaces the save at `path`, be that one file or shards, atomically. If the values are more than
// `max_shard_bytes`, which is 0 for no limit, they go to shards in their order, with an index.
void Write(const std::string& path, const std::vector<std::string>& names, TensorSpan values,
           const Metadata& metadata, int64_t max_shard_bytes);

}  // namespace capstan::safetensors
