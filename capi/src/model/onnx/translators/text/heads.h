#pragma once

#include <optional>

#include "model/onnx/node_call.h"

// What the attention ops of ONNX and of ONNX Runtime have in common.

namespace capstan::onnx {

// From [batch, time, features] to [batch, time, head, feature].
Tensor SplitFeatures(const Tensor& x, int64_t heads);
// From [batch, time, features] to [batch, head, time, feature], and back.
Tensor SplitHeads(const Tensor& x, int64_t heads);
Tensor JoinHeads(const Tensor& x);

// Queries, keys and values as [batch, head, time, feature].
struct Heads {
  // Fails unless the three fit together.
  Heads(Tensor queries, Tensor keys, Tensor values);

  // Puts earlier keys and values in front. Both may be absent.
  void Recall(const Tensor& past_key, const Tensor& past_value);
  // In full precision. The scale is by default 1 over the root of the number of features.
  Tensor Scores(std::optional<float> scale) const;
  Tensor CausalMask() const;
  // [batch, 1, 1, key]: whether the key comes before that batch item's end, an int32.
  Tensor KeysBefore(const Tensor& ends) const;
  Tensor Mix(const Tensor& weights) const;

  Tensor query;
  Tensor key;
  Tensor value;
  Tensor past_length;
};

// Either mask may be absent.
Tensor BothMasks(const Tensor& a, const Tensor& b);
// Adds `bias`, and the lowest finite number where a key is not `visible`. Either may be absent.
Tensor Masked(const Tensor& scores, const Tensor& bias, const Tensor& visible);
// Keeps the scores between -cap and cap, if that is positive.
Tensor SoftCapped(const Tensor& scores, float cap);

// Rotary position embedding of the first `width` features of each head, or of all if that is 0.
// `x` has rank 4 and its heads on axis 1 or 2. The other two are [batch, time, width / 2].
Tensor Rotated(const Tensor& x, int heads_axis, const Tensor& cosines, const Tensor& sines,
               int64_t width, bool interleaved);
// The rows of a matrix of cosines or sines, for positions [batch, time].
Tensor AnglesAt(const Tensor& table, const Tensor& positions);

}  // namespace capstan::onnx
