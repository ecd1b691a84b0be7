#include "model/onnx/translators/text/heads.h"

#include <cmath>
#include <limits>

#include "model/onnx/translators/text/operands.h"
#include "nn/composites/attention.h"

namespace capstan::onnx {

Tensor SplitFeatures(const Tensor& x, int64_t heads) {
  Check(Value(x).rank() == 3, "an input must be [batch, time, features], got {}", x);
  Check(heads > 0 && (x.dim(2) < 0 || x.dim(2) % heads == 0),
        "the features of {} cannot be split among {} heads", x, heads);
  const Tensor each = Call<"FloorDiv">({DimOf(x, 2), Int(heads)});
  return ReshapeToLengths(x, {DimOf(x, 0), DimOf(x, 1), Int(heads), each});
}

Tensor SplitHeads(const Tensor& x, int64_t heads) {
  return nn::SwapTimeAndHeads(SplitFeatures(x, heads));
}

Tensor JoinHeads(const Tensor& x) {
  return ReshapeToLengths(nn::SwapTimeAndHeads(x),
                          {DimOf(x, 0), DimOf(x, 2), DimOf(x, 1) * DimOf(x, 3)});
}

Heads::Heads(Tensor queries, Tensor keys, Tensor values)
    : query(std::move(queries)),
      key(std::move(keys)),
      value(std::move(values)),
      past_length(Int(0)) {
  Check(Value(query).rank() == 4 && Value(key).rank() == 4 && Value(value).rank() == 4 &&
            DimsAgree(query.dim(0), key.dim(0)) && DimsAgree(query.dim(3), key.dim(3)) &&
            key.shape().Slice(0, 3).IsCompatibleWith(value.shape().Slice(0, 3)),
        "as [batch, head, time, feature], the query {}, the key {} and the value {} do not fit",
        query, key, value);
  Check(key.dim(1) != 0 && (query.dim(1) < 0 || key.dim(1) < 0 || query.dim(1) % key.dim(1) == 0),
        "{} query heads cannot share {} key heads", query.dim(1), key.dim(1));
}

void Heads::Recall(const Tensor& past_key, const Tensor& past_value) {
  if (!past_key && !past_value) return;
  Check(past_key && past_value, "past_key and past_value must be given together");
  Check(Value(past_key).rank() == 4 && Value(past_value).rank() == 4 &&
            DimsAgree(past_key.dim(2), past_value.dim(2)),
        "past_key and past_value must have rank 4 and one length, got {} and {}", past_key,
        past_value);
  past_length = DimOf(past_key, 2);
  key = JoinAlong({past_key, key}, 2);
  value = JoinAlong({past_value, value}, 2);
}

Tensor Heads::Scores(std::optional<float> scale) const {
  const Tensor wide = InFullPrecision(query);
  const int64_t features = MergeDims(query.dim(3), key.dim(3));
  Tensor factor;
  if (scale) {
    factor = ScalarLike(*scale, wide);
  } else if (features >= 0) {
    factor = ScalarLike(1 / std::sqrt(static_cast<double>(features)), wide);
  } else {
    factor = Call<"Rsqrt">({Cast(DimOf(query, 3), wide.dtype())});
  }
  return nn::AttentionScores(wide, InFullPrecision(key), factor);
}

Tensor Heads::CausalMask() const {
  return nn::CausalMask(past_length, DimOf(query, 2), DimOf(key, 2));
}

Tensor Heads::KeysBefore(const Tensor& ends) const {
  return Call<"Less">({PositionsBelow(DimOf(key, 2)),
                       ReshapeToLengths(ends, {DimOf(query, 0), Int(1), Int(1), Int(1)})});
}

Tensor Heads::Mix(const Tensor& weights) const {
  return Cast(nn::MixValues(weights, Cast(value, weights.dtype())), query.dtype());
}

Tensor BothMasks(const Tensor& a, const Tensor& b) {
  if (a && b) return Call<"LogicalAnd">({a, b});
  return a ? a : b;
}

Tensor Masked(const Tensor& scores, const Tensor& bias, const Tensor& visible) {
  Tensor added = bias ? Cast(bias, scores.dtype()) : Tensor();
  if (visible) {
    added = Select(visible, added ? added : ScalarLike(0, scores),
                   ScalarLike(std::numeric_limits<float>::lowest(), scores));
  }
  if (!added) return scores;
  CheckBroadcastsTo(added.shape(), scores.shape(), "the mask");
  return scores + added;
}

Tensor SoftCapped(const Tensor& scores, float cap) {
  return cap > 0 ? Call<"Tanh">({scores / cap}) * cap : scores;
}

Tensor Rotated(const Tensor& x, int heads_axis, const Tensor& cosines, const Tensor& sines,
               int64_t width, bool interleaved) {
  const int64_t turned = width != 0 ? width : x.dim(3);
  Check(width >= 0 && (turned < 0 || turned % 2 == 0) && (x.dim(3) < 0 || width <= x.dim(3)),
        "{} features of heads of {} cannot be rotated in pairs", turned, x.dim(3));
  const Shape wanted = {x.dim(0), x.dim(3 - heads_axis), turned < 0 ? kUnknownDim : turned / 2};
  const auto for_each_head = [&](const Tensor& table, const char* name) {
    Check(Value(table).rank() == 3 && DimsAgree(table.dim(2), wanted[2]),
          "{} must give {} for these positions, got {}", name, wanted, table);
    CheckBroadcastsTo(table.shape(), wanted, name);
    return WithAxis(InFullPrecision(table), heads_axis);
  };
  const Tensor cosine = for_each_head(cosines, "cos_cache");
  const Tensor sine = for_each_head(sines, "sin_cache");

  Tensors parts = width == 0 || width == x.dim(3) ? Tensors{x} : SplitAlong(x, 3, {width, -1});
  const Tensor wide = InFullPrecision(parts[0]);
  Tensors pair;
  if (interleaved) {
    const Tensor pairs =
        ReshapeToLengths(wide, {DimOf(x, 0), DimOf(x, 1), DimOf(x, 2),
                                Call<"FloorDiv">({DimOf(wide, 3), Int(2)}), Int(2)});
    pair = CallAll<"Unpack">({pairs}, {{"num", 2}, {"axis", 4}});
  } else {
    pair = CallAll<"Split">({Int(3), wide}, {{"num_split", 2}});
  }
  pair = {pair[0] * cosine - pair[1] * sine, pair[0] * sine + pair[1] * cosine};
  parts[0] =
      Cast(interleaved ? ReshapeLike(Call<"Pack">(pair, {{"axis", 4}}), wide) : JoinAlong(pair, 3),
           x.dtype());
  return JoinAlong(parts, 3);
}

Tensor AnglesAt(const Tensor& table, const Tensor& positions) {
  Check(Value(table).rank() == 2 && Value(positions).rank() == 2,
        "cos_cache, sin_cache and position_ids must be matrices, got {} and {}", table, positions);
  return Call<"GatherV2">({table, positions, Int(0)});
}

}  // namespace capstan::onnx
