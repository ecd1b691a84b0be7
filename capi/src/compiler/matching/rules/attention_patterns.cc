#include "compiler/matching/rules/attention_patterns.h"

namespace capstan::matching {
namespace {

Pattern ProductOf(const Pattern& x, const Pattern& y) {
  return Is("BatchMatMulV2|BatchMatMul|Einsum", {x, y});
}

Pattern AllTrue(const Pattern& shape) {
  return Is("Fill", {shape, AnyConstant().Where([](const Program::Value& v) {
                       return v.dtype == DType::kBool && v.constant.rank() == 0 &&
                              v.constant.ToInt() != 0;
                     })});
}

Pattern Sliced(const Pattern& x, Dims begin, Dims end, const Attrs& masks) {
  Dims strides(begin.size(), 1);
  return Is("StridedSlice",
            {x, IntsAre(std::move(begin)), IntsAre(std::move(end)), IntsAre(std::move(strides))})
      .WhereOp([masks](const Op& op) {
        for (const char* name :
             {"begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"}) {
          const AttrValue* wanted = FindAttr(masks, name);
          const int64_t bits = op.attr<int64_t>(AttrName(std::string_view(name)));
          if (bits != (wanted != nullptr ? wanted->get<int64_t>() : 0)) return false;
        }
        return true;
      });
}

// Keras 3's lower triangle, for scores of this shape, whose rank is 4.
Pattern CausalMaskFor(const Pattern& shape) {
  const auto size = [&](int64_t axis) {
    return Sliced(shape, {axis}, {axis + 1}, {{"shrink_axis_mask", 1}});
  };
  const Pattern triangle =
      Is("MatrixBandPart", {AllTrue(Is("Pack", {size(2), size(3)})), IntsAre({-1}), IntsAre({0})});
  return Sliced(triangle, {0, 0, 0, 0}, {0, 0, 0, 0},
                {{"begin_mask", 12}, {"end_mask", 12}, {"new_axis_mask", 3}});
}

}  // namespace

AttentionOperand::AttentionOperand(bool may_be_scaled) {
  const Pattern turned =
      Maybe("Transpose", {may_be_scaled ? first_scaling.Of(leaf) : leaf, first_order});
  const Pattern widened =
      OneOf({Is("ExpandDims", {turned, new_axis}), Is("Reshape", {turned, shape_with_new_axis})});
  const Pattern tiled =
      Maybe("Transpose", {Is("BroadcastTo", {widened, tiled_shape}), tiled_order});
  const Pattern repeated = OneOf({Is("Reshape", {tiled, repeated_shape}), turned});
  const Pattern merged = Maybe("Transpose", {Is("Reshape", {repeated, merged_shape}), swap});
  whole =
      Maybe("Transpose", {OneOf({Is("Reshape", {merged, parted_shape}), repeated}), last_order});
  if (may_be_scaled) whole = last_scaling.Of(whole);
}

AttentionPattern::AttentionPattern() {
  scores = ProductOf(left.whole, right.whole);
  const Pattern scaled = scaling.Of(Maybe("Transpose", {scores, scores_order}));
  const Pattern biased = OneOf(
      {scaled + first_bias + second_bias, scaled + first_bias, scaled - subtracted_bias, scaled});

  // Keras 3 starts its mask from ones of the scores' shape.
  const Pattern shape = Is("Shape", {biased});
  causal = CausalMaskFor(shape);
  const Pattern ones = AllTrue(shape);
  const Pattern masked = Is("LogicalAnd", {ones, mask});
  const Pattern visible = OneOf({Is("LogicalAnd", {OneOf({masked, ones}), causal}), masked, mask});
  const Pattern as_number = Is("Cast", {mask}).Shared();
  penalty = ((1 - as_number) * hidden).Shared();
  softmax = Is("Softmax",
               {OneOf({Is("SelectV2", {visible, biased, hidden}),
                       Is("SelectV2", {hiding_mask, hidden, biased}), scaled + penalty, biased})});

  without_nan = Is("SelectV2", {Is("IsNan", {softmax}), OneNumber(0), softmax});
  without_hidden = OneOf({softmax * as_number, Is("SelectV2", {mask, softmax, OneNumber(0)})});
  weights = OneOf({without_nan, without_hidden, softmax});
  mix_of_weights = ProductOf(weights, value.whole);
  mix = OneOf({mix_of_weights, ProductOf(value.whole, weights)});
  whole = Maybe("Transpose", {mix, output_order});
}

}  // namespace capstan::matching
