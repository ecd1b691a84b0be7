#pragma once

#include "compiler/matching/rules/idioms.h"

// The parts of attention, as exporters and users spell them. Each has names for its leaves.

namespace capstan::matching {

// Times or over a single number, or neither.
struct Scaling {
  Pattern Of(const Pattern& x) const { return OneOf({x * multiplier, x / divisor, x}); }

  static Pattern AnyFactor() {
    return Any().Where([](const Program::Value& v) { return v.shape.NumElements() == 1; });
  }

  Pattern multiplier = AnyFactor();
  Pattern divisor = AnyFactor();
};

// The query, the key or the value on its way into a product. Any step may be missing.
struct AttentionOperand {
  explicit AttentionOperand(bool may_be_scaled);

  Pattern leaf = AnyOf(DType::kFloat32);
  Scaling first_scaling;
  Pattern first_order = AnyInts();
  // Each head is repeated along a new axis R, which then joins H.
  Pattern new_axis = AnyInts();
  Pattern shape_with_new_axis = AnyInts();
  Pattern tiled_shape = AnyInts();
  Pattern tiled_order = AnyInts();
  Pattern repeated_shape = AnyInts();
  // PyTorch swaps the last two axes at rank 3: B and H are merged, and then parted again.
  Pattern merged_shape = AnyInts();
  Pattern swap = IntsAre({0, 2, 1});
  Pattern parted_shape = AnyInts();
  Pattern last_order = AnyInts();
  Scaling last_scaling;
  Pattern whole = leaf;
};

struct AttentionPattern {
  AttentionPattern();

  // The first product's operands, in its order.
  AttentionOperand left{true};
  AttentionOperand right{true};
  Pattern scores = Any();
  Pattern scores_order = AnyInts();
  Scaling scaling;

  Pattern first_bias = Any();
  Pattern second_bias = Any();
  Pattern subtracted_bias = Any();
  // What makes a score hidden is `hidden` in its place, or as a `penalty` that is added to it.
  Pattern hidden = AnyOneNumber();
  Pattern penalty = Any();
  Pattern mask = AnyOf(DType::kBool);
  Pattern hiding_mask = AnyOf(DType::kBool);
  Pattern causal = Any();

  Pattern softmax = Any();
  Pattern without_nan = Any();
  Pattern without_hidden = Any();
  Pattern weights = Any();

  AttentionOperand value{false};
  Pattern mix_of_weights = Any();  // The second product, if the weights are its first operand.
  Pattern mix = Any();
  Pattern output_order = AnyInts();
  Pattern whole = Any();
};

}  // namespace capstan::matching
