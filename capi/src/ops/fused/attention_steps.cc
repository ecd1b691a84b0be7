#include "ops/fused/attention_steps.h"

#include "runtime/call.h"

namespace capstan {
namespace {

// The heads of `x` that share one of `shared` become one taller matrix, so that none is repeated.
Tensor MultiplyByHeads(const Tensor& x, const Tensor& shared, bool transposes) {
  const auto multiply = [&](const Tensor& rows) {
    return Call<"BatchMatMulV2">({rows, shared}, {{"adj_y", transposes}});
  };
  if (shared.dim(1) == 1 || (x.dim(1) >= 0 && x.dim(1) == shared.dim(1))) return multiply(x);
  const Tensor batch = DimOf(x, 0);
  const Tensor heads = DimOf(x, 1);
  const Tensor time = DimOf(x, 2);
  const Tensor groups = DimOf(shared, 1);
  const Tensor height = Call<"FloorDiv">({heads, groups}) * time;
  const Tensor product =
      multiply(Call<"Reshape">({x, Call<"Pack">({batch, groups, height, DimOf(x, 3)})}));
  return Call<"Reshape">({product, Call<"Pack">({batch, heads, time, DimOf(product, 3)})});
}

}  // namespace

Tensor SwapTimeAndHeads(const Tensor& x) { return Call<"Transpose">({x, Ints({0, 2, 1, 3})}); }

Tensor AttentionScores(const Tensor& query, const Tensor& key, const Tensor& scale) {
  return MultiplyByHeads(query * scale, key, true);
}

Tensor CausalMask(const Tensor& first, const Tensor& queries, const Tensor& keys) {
  const Tensor positions = Call<"Range">({first, first + queries, Int(1)});
  return Call<"GreaterEqual">(
      {Call<"ExpandDims">({positions, Int(1)}), Call<"Range">({Int(0), keys, Int(1)})});
}

Tensor BothMasks(const Tensor& a, const Tensor& b) {
  if (a && b) return Call<"LogicalAnd">({a, b});
  return a ? a : b;
}

Tensor Penalized(const Tensor& scores, const Tensor& bias, const Tensor& visible, double hidden) {
  if (!visible) return bias ? scores + bias : scores;
  return scores + Select(visible, bias ? bias : ScalarLike(0, scores), ScalarLike(hidden, scores));
}

Tensor MixValues(const Tensor& weights, const Tensor& value) {
  return MultiplyByHeads(weights, value, false);
}

}  // namespace capstan
