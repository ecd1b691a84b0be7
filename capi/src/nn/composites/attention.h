#pragma once

#include "core/tensor.h"

namespace capstan::nn {

// A tensor [batch, head, time, feature], or if `time_first`, [batch, time, head, feature].
struct HeadsOfSequence {
  Tensor tensor;
  bool time_first = false;
};

// Scaled dot-product attention. Where there are more query heads than key and value heads,
// neighbouring query heads share one.
struct Attention {
  HeadsOfSequence query;
  HeadsOfSequence key;
  HeadsOfSequence value;
  Tensor scale;  // A scalar.

  // These three may be absent. The first two broadcast to [batch, head, query, key].
  Tensor bias = {};  // Added to the scores.
  Tensor mask = {};  // True where a key is visible.
  // An int32 scalar: query i sees no key after this plus i.
  Tensor first_position = {};

  // Takes the bias's place where a key is not visible.
  float hidden = -1e9F;
  // Whether such a key's weight is then set to 0, which matters for a query that sees none.
  bool zeroes_hidden = false;
  double dropout = 0;  // Of the weights.
};

// [batch, time, head, feature].
Tensor Attend(const Attention& attention);

}  // namespace capstan::nn
