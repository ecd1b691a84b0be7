#include <limits>

#include "cpu/elementwise/convert.h"
#include "model/onnx/translator.h"
#include "model/onnx/translators/text/heads.h"
#include "model/onnx/translators/text/operands.h"

namespace capstan::onnx {
namespace {

Heads HeadsOfAttention(const NodeCall& n) {
  const auto heads = [&](size_t input, const char* count) {
    if (n.value(0).rank() == 3) return SplitHeads(n.input(input), n.int_attr(count));
    const Value& x = n.value(input);
    Check(x.rank() == 4, "Q, K and V must all have rank 3 or 4, got {}", x.shape());
    return x;
  };
  return {heads(0, "q_num_heads"), heads(1, "kv_num_heads"), heads(2, "kv_num_heads")};
}

// From opset 24 on, the keys that a mask is too short for are hidden.
Tensor MaskForAllKeys(const NodeCall& n, const Heads& heads) {
  const Value& key = heads.key;
  const Tensor given = n.input(3);
  Tensor mask = given.dtype() == DType::kBool ? given : Cast(given, cpu::WideTypeOf(key.dtype()));
  const int rank = n.value(3).rank();
  if (n.opset() < 24 || rank == 0 || (key.dim(2) >= 0 && mask.dim(-1) >= key.dim(2))) return mask;
  Tensors margins(2 * static_cast<size_t>(rank), Int(0));
  margins.back() = heads.KeyCount() - DimOf(mask, rank - 1);
  const double hidden = mask.dtype() == DType::kBool ? 0 : std::numeric_limits<float>::lowest();
  return Call<"PadV2">({mask, Reshape(Call<"Pack">(margins), {rank, 2}), ScalarLike(hidden, mask)});
}

Values TranslateAttention(const NodeCall& n) {
  Heads heads = HeadsOfAttention(n);
  heads.Recall(n.optional(4), n.optional(5));
  Scoring scoring{n.has_attr("scale") ? std::optional(n.float_attr("scale")) : std::nullopt};
  scoring.causal = n.flag("is_causal");
  if (n.has(3)) {
    (n.value(3).dtype() == DType::kBool ? scoring.visible : scoring.bias) =
        MaskForAllKeys(n, heads);
  }
  if (n.has(6)) {
    const Tensor given = ShapedInput(n, 6, "nonpad_kv_seqlen", {heads.query.dim(0)});
    const Tensor lengths = CheckedLengths(given, heads.KeyCount(), "nonpad_kv_seqlen");
    scoring.visible = BothMasks(scoring.visible, heads.KeysBefore(lengths));
  }
  const auto results = [&](const Value& mixed) {
    return Values{n.value(0).rank() == 3 ? JoinHeads(mixed) : mixed, heads.key, heads.value};
  };
  const float cap = n.float_attr("softcap", 0.0F);
  // The scores are in float32 at least, which serves for any lower precision too.
  const bool in_float64 =
      n.type_attr("softmax_precision", ElementType::kFloat32) == ElementType::kFloat64;
  if (cap <= 0 && !in_float64 && !n.wants(3)) return results(heads.Attend(scoring));

  // qk_matmul_output_mode chooses one of these.
  Tensors stages = {heads.Scores(scoring)};
  stages.push_back(heads.Masked(stages.back(), scoring));
  stages.push_back(SoftCapped(stages.back(), cap));
  const Tensor logits = in_float64 ? Cast(stages.back(), DType::kFloat64) : stages.back();
  stages.push_back(Cast(Call<"Softmax">({logits}), stages[0].dtype()));

  Values outputs = results(heads.Mix(stages.back()));
  if (n.wants(3)) {
    const int64_t mode = n.int_attr("qk_matmul_output_mode", 0);
    Check(mode >= 0 && mode <= 3, "qk_matmul_output_mode must be from 0 to 3, got {}", mode);
    outputs.emplace_back(Cast(stages[mode], heads.query.dtype()));
  }
  return outputs;
}

// Rotates the first input. `heads` is for one of rank 3.
Value RotateInput(const NodeCall& n, int64_t heads, const Tensor& cosines, const Tensor& sines) {
  const int64_t width = n.int_attr("rotary_embedding_dim", 0);
  const bool interleaved = n.flag("interleaved");
  if (n.value(0).rank() == 4) return RotatedHeads(n.value(0), cosines, sines, width, interleaved);
  const Tensor whole = n.input(0);
  return ReshapeLike(Rotated(SplitFeatures(whole, heads), 2, cosines, sines, width, interleaved),
                     whole);
}

Value TranslateRotaryEmbedding(const NodeCall& n) {
  const auto angles = [&](size_t i) {
    return n.has(3) ? AnglesAt(n.input(i), n.input(3)) : n.input(i);
  };
  return RotateInput(n, n.value(0).rank() == 3 ? n.int_attr("num_heads") : 1, angles(1), angles(2));
}

Value TranslateRuntimeRotaryEmbedding(const NodeCall& n) {
  RequireDefault(!n.flag("is_packed_batching"), "is_packed_batching");
  RequireDefault(n.float_attr("scale", 1.0F) == 1, "scale");
  const Value& x = n.value(0);
  Check(x.rank() == 3 || x.rank() == 4, "the input must have rank 3 or 4, got {}", x.shape());
  Tensor positions = n.input(1);
  if (n.value(1).rank() < 2) {
    const Tensor steps = PositionsBelow(DimOf(x.stored(), x.StoredAxis(-2)));
    positions = WithAxis(Cast(steps, positions.dtype()) + Reshape(positions, {}), 0);
  }
  const Tensor cosines = AnglesAt(n.input(2), positions);
  int64_t heads = n.int_attr("num_heads", 0);
  if (heads == 0 && x.rank() == 3) {
    if (x.dim(2) < 0 || cosines.dim(2) < 0) FailUntilRun("the number of heads");
    Check(cosines.dim(2) > 0, "cos_cache is empty");
    heads = x.dim(2) / 2 / cosines.dim(2);
  }
  return RotateInput(n, heads, cosines, AnglesAt(n.input(3), positions));
}

}  // namespace

CAPSTAN_ONNX_FAMILY(AttentionAndPositions) {
  ops.Add(
      "Attention(Q, K, V, attn_mask, past_key, past_value, nonpad_kv_seqlen) is_causal "
      "kv_num_heads q_num_heads qk_matmul_output_mode scale softcap softmax_precision",
      TranslateAttention);
  ops.Add(
      "RotaryEmbedding(X, cos_cache, sin_cache, position_ids) interleaved num_heads "
      "rotary_embedding_dim",
      TranslateRotaryEmbedding);
  ops.Add(
      "com.microsoft.RotaryEmbedding(input, position_ids, cos_cache, sin_cache) interleaved "
      "is_packed_batching num_heads rotary_embedding_dim scale",
      TranslateRuntimeRotaryEmbedding);
}

}  // namespace capstan::onnx
