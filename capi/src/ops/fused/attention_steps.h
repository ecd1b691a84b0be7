#pragma once

#include "core/tensor.h"

// The steps of scaled dot-product attention in stock ops, on tensors [batch, head, time, feature].
// Where there are more query heads than key and value heads, neighbouring query heads share one.

namespace capstan {

// From [batch, time, head, feature], or back.
Tensor SwapTimeAndHeads(const Tensor& x);

// [batch, head, query, key]. `scale` is a scalar.
Tensor AttentionScores(const Tensor& query, const Tensor& key, const Tensor& scale);

// [query, key]: whether the key is no later than the query. The first query is at the key `first`.
// All three are int32 scalars.
Tensor CausalMask(const Tensor& first, const Tensor& queries, const Tensor& keys);

// Either may be absent.
Tensor BothMasks(const Tensor& a, const Tensor& b);

// Adds `bias` where a key is `visible`, and `hidden` elsewhere. Either tensor may be absent.
Tensor Penalized(const Tensor& scores, const Tensor& bias, const Tensor& visible, double hidden);

// The sums of the values by `weights`, which are shaped as the scores.
Tensor MixValues(const Tensor& weights, const Tensor& value);

}  // namespace capstan
