#include "model/onnx/translators/text/heads.h"

#include <cmath>
#include <limits>

#include "model/onnx/translators/text/operands.h"
#include "nn/composites/attention.h"

namespace capstan::onnx {
namespace {

constexpr float kHiddenScore = std::numeric_limits<float>::lowest();

Dims TimeAndHeadsSwapped() { return {0, 2, 1, 3}; }

nn::HeadsOfSequence InCheaperLayout(const Value& x) {
  if (x.StoredAxis(1) < x.StoredAxis(2)) return {x.tensor(), false};
  return {x.InOrder(TimeAndHeadsSwapped()), true};
}

Tensor LengthOfHeads(const Value& x, int axis) { return DimOf(x.stored(), x.StoredAxis(axis)); }

Tensor ScaleOfScores(const Heads& heads, std::optional<float> stated, DType dtype) {
  if (stated) return Scalar(*stated, dtype);
  const int64_t features = MergeDims(heads.query.dim(3), heads.key.dim(3));
  if (features >= 0) return Scalar(1 / std::sqrt(static_cast<double>(features)), dtype);
  return Call<"Rsqrt">({Cast(LengthOfHeads(heads.query, 3), dtype)});
}

void CheckMasks(const Heads& heads, const Scoring& scoring) {
  const Shape scores = heads.query.shape().Slice(0, 3).Concat({heads.key.dim(2)});
  for (const Tensor* mask : {&scoring.bias, &scoring.visible}) {
    if (*mask) CheckBroadcastsTo(mask->shape(), scores, "the mask");
  }
}

}  // namespace

Tensor SplitFeatures(const Tensor& x, int64_t heads) {
  Check(Value(x).rank() == 3, "an input must be [batch, time, features], got {}", x);
  Check(heads > 0 && (x.dim(2) < 0 || x.dim(2) % heads == 0),
        "the features of {} cannot be split among {} heads", x, heads);
  const Tensor each = Call<"FloorDiv">({DimOf(x, 2), Int(heads)});
  return ReshapeToLengths(x, {DimOf(x, 0), DimOf(x, 1), Int(heads), each});
}

Value SplitHeads(const Tensor& x, int64_t heads) {
  return {SplitFeatures(x, heads), TimeAndHeadsSwapped()};
}

Tensor JoinHeads(const Value& x) {
  const Tensor split = x.InOrder(TimeAndHeadsSwapped());
  return ReshapeToLengths(split,
                          {DimOf(split, 0), DimOf(split, 1), DimOf(split, 2) * DimOf(split, 3)});
}

Heads::Heads(Value queries, Value keys, Value values)
    : query(std::move(queries)),
      key(std::move(keys)),
      value(std::move(values)),
      past_length(Int(0)) {
  Check(query.rank() == 4 && key.rank() == 4 && value.rank() == 4 &&
            DimsAgree(query.dim(0), key.dim(0)) && DimsAgree(query.dim(3), key.dim(3)) &&
            key.shape().Slice(0, 3).IsCompatibleWith(value.shape().Slice(0, 3)),
        "as [batch, head, time, feature], the query {}, the key {} and the value {} do not fit",
        query.shape(), key.shape(), value.shape());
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
  key = JoinAlong({past_key, key.tensor()}, 2);
  value = JoinAlong({past_value, value.tensor()}, 2);
}

Tensor Heads::BatchSize() const { return LengthOfHeads(query, 0); }
Tensor Heads::QueryCount() const { return LengthOfHeads(query, 2); }
Tensor Heads::KeyCount() const { return LengthOfHeads(key, 2); }

Tensor Heads::KeysBefore(const Tensor& ends) const {
  return Call<"Less">(
      {PositionsBelow(KeyCount()), ReshapeToLengths(ends, {BatchSize(), Int(1), Int(1), Int(1)})});
}

Value Heads::Attend(const Scoring& scoring) const {
  CheckMasks(*this, scoring);
  const auto widened = [](const Value& x) {
    return InCheaperLayout(x.WithStored(InFullPrecision(x.stored())));
  };
  const nn::HeadsOfSequence queries = widened(query);
  const DType dtype = queries.tensor.dtype();
  const Tensor mixed = nn::Attend(
      {queries, widened(key), InCheaperLayout(value.WithStored(Cast(value.stored(), dtype))),
       ScaleOfScores(*this, scoring.scale, dtype),
       scoring.bias ? Cast(scoring.bias, dtype) : Tensor(), scoring.visible,
       scoring.causal ? past_length : Tensor(), kHiddenScore});
  return {Cast(mixed, query.dtype()), TimeAndHeadsSwapped()};
}

Tensor Heads::Scores(const Scoring& scoring) const {
  const Tensor wide = InFullPrecision(query.tensor());
  return AttentionScores(wide, InFullPrecision(key.tensor()),
                         ScaleOfScores(*this, scoring.scale, wide.dtype()));
}

Tensor Heads::Masked(const Tensor& scores, const Scoring& scoring) const {
  CheckMasks(*this, scoring);
  const Tensor past = scoring.causal ? CausalMask(past_length, QueryCount(), KeyCount()) : Tensor();
  return Penalized(scores, scoring.bias ? Cast(scoring.bias, scores.dtype()) : Tensor(),
                   BothMasks(scoring.visible, past), kHiddenScore);
}

Tensor Heads::Mix(const Tensor& weights) const {
  return Cast(MixValues(weights, Cast(value.tensor(), weights.dtype())), query.dtype());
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

Value RotatedHeads(const Value& x, const Tensor& cosines, const Tensor& sines, int64_t width,
                   bool interleaved) {
  const auto [stored, time_first] = InCheaperLayout(x);
  return {Rotated(stored, time_first ? 2 : 1, cosines, sines, width, interleaved),
          time_first ? TimeAndHeadsSwapped() : Dims()};
}

Tensor AnglesAt(const Tensor& table, const Tensor& positions) {
  Check(Value(table).rank() == 2 && Value(positions).rank() == 2,
        "cos_cache, sin_cache and position_ids must be matrices, got {} and {}", table, positions);
  return Call<"GatherV2">({table, positions, Int(0)});
}

}  // namespace capstan::onnx
