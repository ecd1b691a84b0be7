#include <cmath>

#include "nn/composites/attention.h"
#include "nn/initializers.h"
#include "nn/layers/built_in.h"
#include "nn/layers/parts.h"

namespace capstan::nn {
namespace {

struct Sources {
  explicit Sources(const LayerCall& c)
      : query(c.input(0)),
        value(c.input(1) ? c.input(1) : query),
        key(c.input(2) ? c.input(2) : value) {
    for (const Tensor* source : {&query, &value, &key}) FeaturesOf(*source, 3, 3);
    Check(DimsAgree(query.dim(0), value.dim(0)) &&
              key.shape().Slice(0, 2).IsCompatibleWith(value.shape().Slice(0, 2)),
          "batches or lengths differ: the query is {}, the value is {}, the key is {}", query,
          value, key);
  }

  const Tensor query;
  const Tensor value;
  const Tensor key;
};

Shape HeadsOf(const Arguments& args) { return {args.Int("head_count"), args.Int("head_size")}; }

// The kernel starts as that of a dense layer, whatever way its axes are split.
void AddProjection(LayerBuilder& b, const std::string& name, const Shape& from, const Shape& to) {
  const DType dtype = b.input().dtype();
  const Tensor matrix =
      InitialValue("glorot_uniform", dtype, {from.NumElements(), to.NumElements()});
  b.AddWeight(name + "/kernel", matrix.Reshaped(from.Concat(to)));
  b.AddWeight(name + "/bias", "zeros", dtype, to.dims());
}

Tensor ProjectWith(const LayerCall& c, const std::string& name, const Tensor& x) {
  const Tensor kernel = c[name + "/kernel"];
  const Tensor bias = c[name + "/bias"];
  return Project(x, Reshape(kernel, {kernel.size() / bias.size(), bias.size()}),
                 Reshape(bias, {bias.size()}));
}

// The mask, if there is one, to broadcast over [batch, head, query, key].
Tensor MaskForHeads(const Sources& sources, const Tensor& mask) {
  if (!mask) return mask;
  const Shape full = {sources.query.dim(0), sources.query.dim(1), sources.key.dim(1)};
  const std::optional<Shape> joint = Broadcast(mask.shape(), full);
  Check(mask.dtype() == DType::kBool && mask.rank() >= 0 && joint && joint->IsCompatibleWith(full),
        "the mask must be bool and broadcast to {}, got {}", full, mask);
  return mask.rank() == 3 ? Call<"ExpandDims">({mask, Int(1)}) : mask;
}

void AddProjections(LayerBuilder& b) {
  const Sources sources(b);
  const Shape heads = HeadsOf(b.args);
  AddProjection(b, "query", {sources.query.dim(2)}, heads);
  AddProjection(b, "key", {sources.key.dim(2)}, heads);
  AddProjection(b, "value", {sources.value.dim(2)}, heads);
  AddProjection(b, "output", heads, {sources.query.dim(2)});
}

Tensors ProjectAndAttend(const LayerCall& c) {
  const Sources sources(c);
  const Shape heads = HeadsOf(c.args);
  const auto split = [&](const char* name, const Tensor& x) {
    return HeadsOfSequence{ReshapeAfter(ProjectWith(c, name, x), x, 2, heads.dims()), true};
  };
  Attention attention{split("query", sources.query), split("key", sources.key),
                      split("value", sources.value),
                      ScalarLike(1 / std::sqrt(heads[1]), sources.query)};
  attention.mask = MaskForHeads(sources, c.input(3));
  if (c.args.Bool("causal")) {
    // The queries are the last of the keys' positions, as when decoding from a history.
    attention.first_position = DimOf(sources.key, 1) - DimOf(sources.query, 1);
  }
  // Finite, so that a query that sees nothing gives no NaN.
  if (sources.query.dtype() == DType::kFloat16) attention.hidden = -3e4F;
  const bool has_a_key_each =
      sources.query.id() == sources.key.id() ||
      (sources.query.dim(1) >= 0 && sources.query.dim(1) <= sources.key.dim(1));
  attention.zeroes_hidden = attention.mask || !has_a_key_each;
  attention.dropout = c.training() ? c.args.Float("dropout") : 0;
  const Tensor joined = ReshapeAfter(Attend(attention), sources.query, 2, {heads.NumElements()});
  return {ProjectWith(c, "output", joined)};
}

}  // namespace

CAPSTAN_LAYER_FAMILY(Attention) {
  layers
      .Add(
          "MultiHeadAttention(head_count: int > 0, head_size: int > 0,"
          " dropout: float >= 0 < 1 = 0, causal: bool = false)",
          "Attention over sequences [batch, time, features]; one input attends to itself. If "
          "`causal`, no position sees a later one, and the last query is at the last key. It has a "
          "`kernel` and a `bias` under each of `query/`, `key/`, `value/` and `output/`.")
      .Build(AddProjections)
      .Forward("attend",
               "Lets `query` attend to `value`, by default itself, by comparing it with `key`, by "
               "default the value. `mask` is true where a query may attend, and broadcasts to "
               "[batch, query time, key time]. A query that sees no key mixes in no value.",
               {"query", "value", "key", "mask"}, {"output"}, ProjectAndAttend);
}

}  // namespace capstan::nn
