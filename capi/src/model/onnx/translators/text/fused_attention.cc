#include "cpu/elementwise/convert.h"
#include "model/onnx/translator.h"
#include "model/onnx/translators/text/heads.h"
#include "model/onnx/translators/text/operands.h"
#include "model/onnx/translators/text/products.h"

// The attention ops that ONNX Runtime's optimiser writes into a model.

namespace capstan::onnx {
namespace {

// These ops have 0 for the default.
std::optional<float> StatedScale(const NodeCall& n) {
  const float scale = n.float_attr("scale", 0.0F);
  return scale != 0 ? std::optional(scale) : std::nullopt;
}

void RefuseInputsFrom(const NodeCall& n, size_t first, std::string_view names) {
  for (size_t i = first; i < n.values().size(); ++i) {
    if (n.has(i)) Fail(Code::kUnimplemented, "it is not supported with {}", names);
  }
}

// The mask has the end of each batch item's keys, and then perhaps the starts; or else a number for
// each key, or each query and key, that is 0 for padding.
Tensor UnpaddedKeys(const Heads& heads, const Tensor& mask) {
  Check(kIndex.Contains(mask.dtype()), "the mask must hold integers, got {}", mask);
  const int rank = Value(mask).rank();
  if (rank == 2 || rank == 3) {
    const Tensor kept = WithAxis(Call<"Greater">({mask, ScalarLike(0, mask)}), 1);
    return rank == 2 ? WithAxis(kept, 1) : kept;
  }
  const int64_t batch = heads.query.dim(0);
  const bool has_starts = rank == 1 && batch > 0 && mask.dim(0) == 2 * batch;
  if (rank != 1 || !(has_starts || DimsAgree(mask.dim(0), batch))) {
    Fail(Code::kUnimplemented, "the mask {} is not supported for a batch of {}", mask, batch);
  }
  const Tensor bounds = Cast(mask, DType::kInt32);
  if (!has_starts) return heads.KeysBefore(bounds);
  const Tensors ends_and_starts = SplitAlong(bounds, 0, {batch, batch});
  return BothMasks(heads.KeysBefore(ends_and_starts[0]),
                   Call<"LogicalNot">({heads.KeysBefore(ends_and_starts[1])}));
}

Tensor AttendOverPadding(const NodeCall& n, const Heads& heads, const Tensor& mask,
                         const Tensor& attention_bias) {
  Tensor bias = InFullPrecision(attention_bias);
  if (mask) {
    const DType dtype = cpu::WideTypeOf(heads.query.dtype());
    const Tensor penalty = Select(UnpaddedKeys(heads, mask), Scalar(0, dtype),
                                  Scalar(n.float_attr("mask_filter_value", -1e4F), dtype));
    bias = bias ? bias + penalty : penalty;
  }
  return JoinHeads(heads.Attend({StatedScale(n), bias, {}, n.flag("unidirectional")}));
}

Tensors TranslateProjectedAttention(const NodeCall& n) {
  RequireDefault(!n.flag("do_rotary"), "do_rotary");
  RequireDefault(!n.flag("past_present_share_buffer"), "past_present_share_buffer");
  RefuseInputsFrom(n, 6, "past_sequence_length");
  Tensor projected = MatrixProduct(ShapedInput(n, 0, "the input", Shape::OfRank(3)),
                                   ShapedInput(n, 1, "the weights", Shape::OfRank(2)));
  if (n.has(2)) projected = Call<"BiasAdd">({projected, n.input(2)});
  const Dims sizes = n.ints_attr("qkv_hidden_sizes");
  Check(sizes.empty() || sizes.size() == 3, "qkv_hidden_sizes must have 3 items, got {}", sizes);
  const Tensors parts = sizes.empty() ? CallAll<"Split">({Int(2), projected}, {{"num_split", 3}})
                                      : SplitAlong(projected, 2, sizes);
  const int64_t count = n.int_attr("num_heads");
  Heads heads(SplitHeads(parts[0], count), SplitHeads(parts[1], count),
              SplitHeads(parts[2], count));
  if (n.has(4)) {
    const Tensors past = CallAll<"Unpack">({n.input(4)}, {{"num", 2}});
    heads.Recall(past[0], past[1]);
  }
  return {AttendOverPadding(n, heads, n.optional(3), n.optional(5)),
          n.wants(1) ? Call<"Pack">({heads.key.tensor(), heads.value.tensor()}) : Tensor()};
}

Values TranslateMultiHeadAttention(const NodeCall& n) {
  RefuseInputsFrom(n, 8, "past_sequence_length or cache_indirection");
  if (!n.has(1) || !n.has(2) || n.wants(3)) {
    Fail(Code::kUnimplemented, "it is not supported with packed inputs or the output qk");
  }
  const Tensor query = ShapedInput(n, 0, "the query", Shape::OfRank(3));
  Tensors biases(3);
  if (n.has(3)) {
    if (query.dim(2) < 0) FailUntilRun("the number of the query's features");
    biases = SplitAlong(n.input(3), 0, {query.dim(2), query.dim(2), -1});
  }
  const auto split = [&](size_t i) -> Value {
    Tensor x = i == 0 ? query : n.input(i);
    // Keys and values that come in heads are from a cache, and have their biases already.
    if (x.rank() == 4) return x;
    return SplitHeads(biases[i] ? Call<"BiasAdd">({x, biases[i]}) : x, n.int_attr("num_heads"));
  };
  Heads heads(split(0), split(1), split(2));
  heads.Recall(n.optional(6), n.optional(7));
  return {AttendOverPadding(n, heads, n.optional(4), n.optional(5)), heads.key, heads.value};
}

Heads HeadsOfGroupedQueries(const NodeCall& n) {
  const int64_t queries = n.int_attr("num_heads");
  const int64_t keys = n.int_attr("kv_num_heads");
  if (n.has(1) || n.has(2)) {
    return {SplitHeads(n.input(0), queries), SplitHeads(n.input(1), keys),
            SplitHeads(n.input(2), keys)};
  }
  Check(queries > 0 && keys > 0, "num_heads and kv_num_heads must be positive");
  const Value all = SplitHeads(n.input(0), CheckedAdd(queries, CheckedMultiply(keys, 2)));
  const Tensors parts = SplitAlong(all.stored(), all.StoredAxis(1), {queries, keys, keys});
  return {all.WithStored(parts[0]), all.WithStored(parts[1]), all.WithStored(parts[2])};
}

// A cache of `capacity` steps. Each batch item has the first `starts` [batch, 1] steps of the past,
// then the fresh ones, and then zeros.
Tensor UpdatedCache(const Tensor& past, const Tensor& fresh, const Tensor& starts,
                    const Tensor& capacity) {
  const Tensor zeros =
      Call<"Fill">({Call<"Pack">({DimOf(fresh, 0), DimOf(fresh, 1), Int(1), DimOf(fresh, 3)}),
                    ScalarLike(0, fresh)});
  const Tensor all = JoinAlong(past ? Tensors{past, fresh, zeros} : Tensors{fresh, zeros}, 2);
  const Tensor slots = PositionsBelow(capacity);
  const Tensor into_fresh = Call<"Minimum">({slots - starts, DimOf(fresh, 2)});
  const Tensor sources =
      Select(Call<"Less">({slots, starts}), slots, past ? into_fresh + DimOf(past, 2) : into_fresh);
  return Call<"GatherV2">({all, sources, Int(2)}, {{"batch_dims", 1}});
}

Values TranslateGroupQueryAttention(const NodeCall& n) {
  RefuseInputsFrom(n, 11, "head_sink");
  RequireDefault(n.int_attr("smooth_softmax", 0) <= 0, "smooth_softmax");
  RequireDefault(!n.flag("qk_output"), "qk_output");
  Heads heads = HeadsOfGroupedQueries(n);
  const Shape cache = {heads.key.dim(0), heads.key.dim(1), kUnknownDim, heads.key.dim(3)};
  const Tensor past_key = ShapedInput(n, 3, "past_key", cache, n.has(4));
  const Tensor past_value = ShapedInput(n, 4, "past_value", cache, n.has(3));
  const Tensor past_capacity = past_key ? DimOf(past_key, 2) : Int(0);
  const Tensor capacity = Call<"Maximum">({Reshape(n.input(6), {}), past_capacity});
  const Tensor steps = heads.QueryCount();
  // seqlens_k has each item's last position. A first prompt may be padded beyond it.
  const Tensor ends = ReshapeToLengths(n.input(5), {heads.BatchSize(), Int(1)}) + Int(1);
  const Tensor starts =
      CheckedLengths(Call<"Maximum">({ends - steps, Int(0)}),
                     Call<"Minimum">({past_capacity, capacity - steps}), "the past's length");
  const Tensor positions = starts + PositionsBelow(steps);

  if (n.flag("do_rotary")) {
    const Tensor cosines = AnglesAt(n.input(7), n.has(9) ? n.input(9) : positions);
    const Tensor sines = AnglesAt(n.input(8), n.has(9) ? n.input(9) : positions);
    if (cosines.dim(2) < 0) FailUntilRun("the width of cos_cache");
    for (Value* x : {&heads.query, &heads.key}) {
      *x = RotatedHeads(*x, cosines, sines, CheckedMultiply(cosines.dim(2), 2),
                        n.flag("rotary_interleaved"));
    }
  }
  heads.key = UpdatedCache(past_key, heads.key.tensor(), starts, capacity);
  heads.value = UpdatedCache(past_value, heads.value.tensor(), starts, capacity);

  const Tensor ages = WithAxis(WithAxis(positions, 1), 3) - PositionsBelow(capacity);
  Tensor visible = Call<"GreaterEqual">({ages, Int(0)});
  if (const int64_t window = n.int_attr("local_window_size", -1); window >= 0) {
    visible = BothMasks(visible, Call<"Less">({ages, Int(window)}));
  }
  const Scoring scoring{StatedScale(n), n.optional(10), visible};
  const float cap = n.float_attr("softcap", 0.0F);
  if (cap <= 0) return {JoinHeads(heads.Attend(scoring)), heads.key, heads.value};
  const Tensor scores = heads.Masked(SoftCapped(heads.Scores(scoring), cap), scoring);
  return {JoinHeads(heads.Mix(Call<"Softmax">({scores}))), heads.key, heads.value};
}

}  // namespace

CAPSTAN_ONNX_FAMILY(FusedAttention) {
  ops.Add(
      "com.microsoft.Attention(input, weights, bias, mask_index, past, attention_bias, "
      "past_sequence_length) do_rotary mask_filter_value num_heads past_present_share_buffer "
      "qkv_hidden_sizes rotary_embedding_dim scale unidirectional",
      TranslateProjectedAttention);
  ops.Add(
      "com.microsoft.MultiHeadAttention(query, key, value, bias, key_padding_mask, attention_bias, "
      "past_key, past_value, past_sequence_length, cache_indirection) mask_filter_value num_heads "
      "scale unidirectional",
      TranslateMultiHeadAttention);
  ops.Add(
      "com.microsoft.GroupQueryAttention(query, key, value, past_key, past_value, seqlens_k, "
      "total_sequence_length, cos_cache, sin_cache, position_ids, attention_bias, head_sink) "
      "do_rotary kv_num_heads local_window_size num_heads qk_output rotary_interleaved scale "
      "smooth_softmax softcap",
      TranslateGroupQueryAttention);
}

}  // namespace capstan::onnx
