#pragma once

#include "nn/layers/built_in.h"

namespace capstan::nn {

// What one call attends with. All but the query may be absent.
struct AttentionInputs {
  Tensor query;
  Tensor value = {};  // By default the query.
  Tensor key = {};    // By default the value.
  Tensor mask = {};
  // Whether the call goes on from a cache, which may be absent, and gives the longer one.
  bool decodes = false;
  Tensor past_keys = {};
  Tensor past_values = {};
};

// Attention with its projections, as a part of a layer that has the arguments `head_count`,
// `dropout`, `causal`, `use_bias` and `rotary_base`.
struct ProjectedAttention {
  void AddWeights(LayerBuilder& b, const AttentionInputs& inputs) const;
  // The output, and if it decodes, the keys and the values.
  Tensors Apply(const LayerCall& c, const AttentionInputs& inputs) const;

  std::string prefix;  // Of its variables' names.
  int64_t key_heads;
  int64_t head_size;
};

// A kernel `from` x `to` that starts as a dense layer's, and by the argument `use_bias` a bias.
void AddProjection(LayerBuilder& b, const std::string& name, const Shape& from, const Shape& to);
// The axes on either side are joined into one, of which the result has `outputs`.
Tensor ProjectWith(const LayerCall& c, const std::string& name, const Tensor& x, int64_t outputs);

void RequireWholeHeadGroups(const Arguments& args);

LayerEntry::Method DecodeMethod(std::vector<std::string> inputs);

}  // namespace capstan::nn
