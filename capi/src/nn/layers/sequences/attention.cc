#include "nn/layers/sequences/attention.h"

#include <cmath>

#include "nn/composites/attention.h"
#include "nn/initializers.h"
#include "nn/layers/padding.h"
#include "nn/layers/parts.h"
#include "nn/layers/sequences/rotary.h"
#include "ops/fused/attention_steps.h"

namespace capstan::nn {
namespace {

struct Sources {
  explicit Sources(const AttentionInputs& inputs)
      : query(inputs.query),
        value(inputs.value ? inputs.value : query),
        key(inputs.key ? inputs.key : value) {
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

// What the queries attend to: both are [batch, time, head, feature].
struct KeysAndValues {
  // Puts a cache before these.
  void Follow(const Tensor& past_keys, const Tensor& past_values) {
    const Shape wanted = {keys.dim(0), kUnknownDim, keys.dim(2), keys.dim(3)};
    for (const Tensor* past : {&past_keys, &past_values}) {
      Check(past->dtype() == keys.dtype() && past->rank() == 4 &&
                past->shape().IsCompatibleWith(wanted) && DimsAgree(past->dim(1), past_keys.dim(1)),
            "the cache's keys and values must be {}{} and equally long, got {} and {}",
            keys.dtype(), wanted, past_keys, past_values);
    }
    const Tensor past_mask = TimeMaskOf(past_keys);
    if (mask || past_mask) {
      mask = Call<"ConcatV2">({OrAllReal(past_mask, past_keys), OrAllReal(mask, keys), Int(1)});
    }
    keys = Call<"ConcatV2">({past_keys, keys, Int(1)});
    values = Call<"ConcatV2">({past_values, values, Int(1)});
  }

  static Tensor OrAllReal(const Tensor& mask, const Tensor& x) {
    if (mask) return mask;
    return Call<"Fill">({Call<"Pack">({DimOf(x, 0), DimOf(x, 1)}), Literal(Tensor::Of(true))});
  }

  Tensor keys;
  Tensor values;
  Tensor mask;  // [batch, time], or absent.
};

// What is visible, if not all is, to broadcast over [batch, head, query, key].
Tensor MaskForHeads(const Tensor& query, const KeysAndValues& seen, const Tensor& mask) {
  Tensor real = seen.mask;
  for (int i = 0; real && i < 2; ++i) real = Call<"ExpandDims">({real, Int(1)});
  if (!mask) return real;
  const Shape full = {query.dim(0), query.dim(1), seen.keys.dim(1)};
  const std::optional<Shape> joint = Broadcast(mask.shape(), full);
  Check(mask.dtype() == DType::kBool && mask.rank() >= 0 && joint && joint->IsCompatibleWith(full),
        "the mask must be bool and broadcast to {}, got {}", full, mask);
  return BothMasks(real, mask.rank() == 3 ? Call<"ExpandDims">({mask, Int(1)}) : mask);
}

// The places of the inputs, as the methods below name them.
AttentionInputs AttentionInputsOf(const LayerCall& c) {
  return {c.input(0),          c.input(1), c.input(2), c.input(3),
          c.input_count() > 4, c.input(4), c.input(5)};
}

LayerEntry& AddAttention(Catalog<LayerEntry>& layers, const std::string& head,
                         const std::string& doc, const char* key_heads) {
  const auto attention = [key_heads](const Arguments& args) {
    return ProjectedAttention{"", args.Int(key_heads), args.Int("head_size")};
  };
  return layers
      .Add(head +
               ", head_size: int > 0, dropout: float >= 0 < 1 = 0, causal: bool = false,"
               " use_bias: bool = true, rotary_base: float >= 0 = 0)",
           doc)
      .Build([=](LayerBuilder& b) { attention(b.args).AddWeights(b, AttentionInputsOf(b)); })
      .With(Masks::kHeeded)
      .ForwardAll(
          [=](const LayerCall& c) { return attention(c.args).Apply(c, AttentionInputsOf(c)); })
      .Offer({"attend",
              "Lets `query` attend to `value`, by default itself, by comparing it with `key`, by "
              "default the value. `mask` is true where a query may attend, and broadcasts to "
              "[batch, query time, key time]. A query that sees no key mixes in no value.",
              {"query", "value", "key", "mask"},
              {"output"}})
      .Offer(DecodeMethod({"query", "", "", "", "keys", "values"}));
}

}  // namespace

void AddProjection(LayerBuilder& b, const std::string& name, const Shape& from, const Shape& to) {
  const DType dtype = b.input().dtype();
  const Tensor matrix =
      InitialValue("glorot_uniform", dtype, {from.NumElements(), to.NumElements()});
  b.AddWeight(name + "/kernel", matrix.Reshaped(from.Concat(to)));
  if (b.args.Bool("use_bias")) b.AddWeight(name + "/bias", "zeros", dtype, to.dims());
}

Tensor ProjectWith(const LayerCall& c, const std::string& name, const Tensor& x, int64_t outputs) {
  const Tensor kernel = c[name + "/kernel"];
  const Tensor bias = c.ValueIfAny(name + "/bias");
  if (kernel.rank() == 2) return Project(x, kernel, bias);
  return Project(x, Reshape(kernel, {kernel.size() / outputs, outputs}),
                 bias ? Reshape(bias, {outputs}) : bias);
}

void ProjectedAttention::AddWeights(LayerBuilder& b, const AttentionInputs& inputs) const {
  const Sources sources(inputs);
  const Shape heads = {b.args.Int("head_count"), head_size};
  AddProjection(b, prefix + "query", {sources.query.dim(2)}, heads);
  AddProjection(b, prefix + "key", {sources.key.dim(2)}, {key_heads, head_size});
  AddProjection(b, prefix + "value", {sources.value.dim(2)}, {key_heads, head_size});
  AddProjection(b, prefix + "output", heads, {sources.query.dim(2)});
}

Tensors ProjectedAttention::Apply(const LayerCall& c, const AttentionInputs& inputs) const {
  const Sources sources(inputs);
  const bool causal = c.args.Bool("causal");
  Check(causal || !inputs.decodes,
        "only a causal layer can decode, since another's earlier outputs would change");
  Check(!inputs.past_keys == !inputs.past_values, "give both the keys and the values, or neither");
  const auto split = [&](const char* name, const Tensor& x, int64_t heads) {
    // A weight of 0 does not hide padding that is not finite.
    const Tensor real = WithPaddingAt(x, TimeMaskOf(x), 0);
    return ReshapeAfter(ProjectWith(c, prefix + name, real, heads * head_size), x, 2,
                        {heads, head_size});
  };
  const int64_t heads = c.args.Int("head_count");
  Tensor queries = split("query", sources.query, heads);
  KeysAndValues seen{split("key", sources.key, key_heads), split("value", sources.value, key_heads),
                     TimeMaskOf(sources.key)};
  if (sources.value.id() != sources.key.id()) {
    seen.mask = BothMasks(seen.mask, TimeMaskOf(sources.value));
  }
  const double rotary_base = c.args.Float("rotary_base");
  if (rotary_base > 0) {
    const Tensor first = inputs.past_keys ? DimOf(inputs.past_keys, 1) : Int(0);
    seen.keys = Rotated(seen.keys, PositionsOf(seen.keys, first), rotary_base);
  }
  if (inputs.past_keys) seen.Follow(inputs.past_keys, inputs.past_values);
  // The queries are the last of the keys' positions, as when decoding from a history.
  const Tensor first = causal ? DimOf(seen.keys, 1) - DimOf(queries, 1) : Tensor();
  if (rotary_base > 0) {
    queries = Rotated(queries, PositionsOf(queries, first ? first : Int(0)), rotary_base);
  }

  Attention attention{{queries, true},
                      {seen.keys, true},
                      {seen.values, true},
                      ScalarLike(1 / std::sqrt(head_size), queries)};
  attention.mask = MaskForHeads(sources.query, seen, inputs.mask);
  attention.first_position = first;
  // Finite, so that a query that sees nothing gives no NaN.
  if (queries.dtype() == DType::kFloat16) attention.hidden = -3e4F;
  const bool has_a_key_each =
      sources.query.id() == sources.key.id() ||
      (sources.query.dim(1) >= 0 && sources.query.dim(1) <= sources.key.dim(1));
  attention.zeroes_hidden = attention.mask || !has_a_key_each;
  attention.dropout = c.training() ? c.args.Float("dropout") : 0;

  const Tensor query_mask = TimeMaskOf(sources.query);
  const Tensor joined = ReshapeAfter(Attend(attention), sources.query, 2, {heads * head_size});
  const Tensor output =
      ProjectWith(c, prefix + "output", WithPaddingAt(joined, query_mask, 0), sources.query.dim(2));
  Tensors outputs = {WithMask(output, query_mask)};
  if (inputs.decodes) outputs.append(Tensors{WithMask(seen.keys, seen.mask), seen.values});
  return outputs;
}

void RequireWholeHeadGroups(const Arguments& args) {
  Check(args.Int("head_count") % args.Int("key_head_count") == 0,
        "head_count, {}, must be a multiple of key_head_count, {}", args.Int("head_count"),
        args.Int("key_head_count"));
}

LayerEntry::Method DecodeMethod(std::vector<std::string> inputs) {
  return {"decode",
          "Applies a `causal` layer to the next steps of a sequence. `keys` and `values` [batch, "
          "time, key heads, head size] are the cache that the call before gave, and by default "
          "empty. The keys carry the mask of the steps so far.",
          std::move(inputs),
          {"output", "keys", "values"}};
}

CAPSTAN_LAYER_FAMILY(Attention) {
  AddAttention(
      layers, "MultiHeadAttention(head_count: int > 0",
      "Attention over sequences [batch, time, features]; one input attends to itself. If `causal`, "
      "no position sees a later one, and the last query is at the last key. Masked steps neither "
      "see nor are seen. A `rotary_base` other than 0 gives queries and keys rotary positions. It "
      "has a `kernel` and a `bias` under each of `query/`, `key/`, `value/` and `output/`.",
      "head_count");

  AddAttention(layers, "GroupedQueryAttention(head_count: int > 0, key_head_count: int > 0",
               "As `MultiHeadAttention`, but neighbouring query heads share one of "
               "`key_head_count` key and value heads, which makes the cache smaller.",
               "key_head_count")
      .Require(RequireWholeHeadGroups);
}

}  // namespace capstan::nn
