#pragma once

#include <optional>

#include "model/onnx/node_call.h"
#include "ops/fused/attention_steps.h"  // IWYU pragma: export

// What the attention ops of ONNX and of ONNX Runtime have in common.

namespace capstan::onnx {

// From [batch, time, features] to [batch, time, head, feature].
Tensor SplitFeatures(const Tensor& x, int64_t heads);
// From [batch, time, features] to [batch, head, time, feature], and back.
Value SplitHeads(const Tensor& x, int64_t heads);
Tensor JoinHeads(const Value& x);

// What is done to the scores before the softmax. The tensors may be absent.
struct Scoring {
  std::optional<float> scale;  // By default 1 over the root of the number of features.
  Tensor bias = {};
  Tensor visible = {};  // Where a key is not, the lowest finite number takes the bias's place.
  bool causal = false;
};

// Queries, keys and values as [batch, head, time, feature].
struct Heads {
  // Fails unless the three fit together.
  Heads(Value queries, Value keys, Value values);

  // Puts earlier keys and values in front. Both may be absent.
  void Recall(const Tensor& past_key, const Tensor& past_value);
  // These are int32 scalars.
  Tensor BatchSize() const;
  Tensor QueryCount() const;
  Tensor KeyCount() const;
  // [batch, 1, 1, key]: whether the key comes before that batch item's end, an int32.
  Tensor KeysBefore(const Tensor& ends) const;

  Value Attend(const Scoring& scoring) const;
  // The same in steps, for what comes between them. The scores are in full precision.
  Tensor Scores(const Scoring& scoring) const;
  Tensor Masked(const Tensor& scores, const Scoring& scoring) const;
  Tensor Mix(const Tensor& weights) const;

  Value query;
  Value key;
  Value value;
  Tensor past_length;
};

// Keeps the scores between -cap and cap, if that is positive.
Tensor SoftCapped(const Tensor& scores, float cap);

// Rotary position embedding of the first `width` features of each head, or of all if that is 0.
// `x` has rank 4 and its heads on axis 1 or 2. The other two are [batch, time, width / 2].
Tensor Rotated(const Tensor& x, int heads_axis, const Tensor& cosines, const Tensor& sines,
               int64_t width, bool interleaved);
// The same for [batch, head, time, feature], however it is stored.
Value RotatedHeads(const Value& x, const Tensor& cosines, const Tensor& sines, int64_t width,
                   bool interleaved);
// The rows of a matrix of cosines or sines, for positions [batch, time].
Tensor AnglesAt(const Tensor& table, const Tensor& positions);

}  // namespace capstan::onnx
