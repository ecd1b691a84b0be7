#include "nn/layer.h"
#include "nn/layers/parts.h"
#include "nn/settings.h"
#include "nn/weights.h"
#include "runtime/call.h"

namespace capstan::nn {
namespace {

struct Sources {
  explicit Sources(TensorSpan inputs)
      : query(inputs[0]), value(inputs[1] ? inputs[1] : query), key(inputs[2] ? inputs[2] : value) {
    for (const Tensor* source : {&query, &value, &key}) FeaturesOf(*source, 3, 3);
    Check(DimsAgree(query.dim(0), value.dim(0)) &&
              key.shape().Slice(0, 2).IsCompatibleWith(value.shape().Slice(0, 2)),
          "batches or lengths differ: the query is {}, the value is {}, the key is {}", query,
          value, key);
  }

  const Tensor& query;
  const Tensor& value;
  const Tensor& key;
};

// The kernel starts as that of a dense layer, whatever way its axes are split.
void AddProjection(Tensors& variables, const std::string& name, DType dtype, const Shape& from,
                   const Shape& to) {
  const Tensor matrix =
      InitialValue(Initializer::kGlorotUniform, dtype, {from.NumElements(), to.NumElements()});
  variables.push_back(NewVariable(name + "/kernel", matrix.Reshaped(from.Concat(to))));
  variables.push_back(NewWeight(name + "/bias", Initializer::kZeros, dtype, to.dims()));
}

Tensor ProjectWith(const Tensor& x, TensorSpan kernel_and_bias) {
  const Tensor kernel = Read(kernel_and_bias[0]);
  const Tensor bias = Read(kernel_and_bias[1]);
  return Project(x, Reshape(kernel, {kernel.size() / bias.size(), bias.size()}),
                 Reshape(bias, {bias.size()}));
}

Tensor SwapTimeAndHeads(const Tensor& x) { return Call<"Transpose">({x, Ints({0, 2, 1, 3})}); }

// Which keys each query sees, to broadcast over [batch, head, query, key]. Absent if it sees all.
Tensor Visibility(const Sources& sources, const Tensor& given, bool causal) {
  Tensor mask = given;
  if (mask) {
    const Shape full = {sources.query.dim(0), sources.query.dim(1), sources.key.dim(1)};
    const std::optional<Shape> joint = Broadcast(mask.shape(), full);
    Check(
        mask.dtype() == DType::kBool && mask.rank() >= 0 && joint && joint->IsCompatibleWith(full),
        "the mask must be bool and broadcast to {}, got {}", full, mask);
    if (mask.rank() == 3) mask = Call<"ExpandDims">({mask, Int(1)});
  }
  if (!causal) return mask;
  const auto positions = [](const Tensor& x) {
    return Call<"Range">({Int(0), DimOf(x, 1), Int(1)});
  };
  const Tensor past = Call<"GreaterEqual">(
      {Call<"ExpandDims">({positions(sources.query), Int(1)}), positions(sources.key)});
  return mask ? Call<"LogicalAnd">({mask, past}) : past;
}

Tensor Weights(const Tensor& scores, const Tensor& visible, bool rows_may_be_blind) {
  if (!visible) return Call<"Softmax">({scores});
  // Finite, so that a query that sees nothing gives no NaN.
  const double hidden = scores.dtype() == DType::kFloat16 ? -3e4 : -1e9;
  const Tensor weights = Call<"Softmax">(
      {scores + Select(visible, ScalarLike(0, scores), ScalarLike(hidden, scores))});
  return rows_may_be_blind ? weights * Cast(visible, scores.dtype()) : weights;
}

}  // namespace

LayerKind MultiHeadAttention(int num_heads, int head_size, double dropout, bool causal) {
  RequirePositive("num_heads", num_heads);
  RequirePositive("head_size", head_size);
  RequireBelowOne("dropout", dropout);
  const Shape heads = {num_heads, head_size};
  const auto build = [=](TensorSpan inputs) {
    const Sources sources(inputs);
    const DType dtype = sources.query.dtype();
    Tensors variables;
    AddProjection(variables, "query", dtype, {sources.query.dim(2)}, heads);
    AddProjection(variables, "key", dtype, {sources.key.dim(2)}, heads);
    AddProjection(variables, "value", dtype, {sources.value.dim(2)}, heads);
    AddProjection(variables, "output", dtype, heads, {sources.query.dim(2)});
    return variables;
  };
  const auto forward = [=](TensorSpan inputs, TensorSpan variables, bool training) {
    const Sources sources(inputs);
    const auto split = [&](const Tensor& x, size_t first) {
      return SwapTimeAndHeads(
          ReshapeAfter(ProjectWith(x, variables.subspan(first)), x, 2, heads.dims()));
    };
    const Tensor query = split(sources.query, 0) * (1 / std::sqrt(head_size));
    const Tensor scores = Call<"BatchMatMulV2">({query, split(sources.key, 2)}, {{"adj_y", true}});
    const Tensor weights =
        Weights(scores, Visibility(sources, inputs[3], causal), static_cast<bool>(inputs[3]));
    const Tensor mixed =
        Call<"BatchMatMulV2">({DropOut(weights, training ? dropout : 0), split(sources.value, 4)});
    const Tensor joined =
        ReshapeAfter(SwapTimeAndHeads(mixed), sources.query, 2, {heads.NumElements()});
    return Tensors{ProjectWith(joined, variables.subspan(6))};
  };
  return {"MultiHeadAttention", build, forward, 4};
}

}  // namespace capstan::nn
