#include <limits>
#include <map>

#include "matching/rewritten.h"
#include "runtime/call.h"
#include "support/catch.h"
#include "support/tensors.h"

namespace capstan::testing {
namespace {

constexpr double kMinusInfinity = -std::numeric_limits<double>::infinity();

Tensor Contracted(const char* equation, const Tensor& x, const Tensor& y) {
  return Call<"Einsum">({x, y}, {{"equation", equation}});
}

Tensor Times(const Tensor& x, const Tensor& y, bool transposes = false) {
  return Call<"BatchMatMulV2">({x, y}, {{"adj_y", transposes}});
}

Tensor Turned(const Tensor& x, const Dims& order = {0, 2, 1, 3}) {
  return Call<"Transpose">({x, Ints(order)});
}

Tensor Weights(const Tensor& scores) { return Call<"Softmax">({scores}); }
Tensor Number(double value) { return Scalar(value, DType::kFloat32); }
Tensor Truths(const Tensor& shape) { return Call<"Fill">({shape, Scalar(1, DType::kBool)}); }

Tensor RandomMask(const Shape& shape) { return Call<"Greater">({Random(shape, 5), Make(-0.5)}); }

// The query, the key and the value as [batch, time, head, feature], a mask and a bias. The first
// query of the first example sees nothing.
Tensors AttentionInputs() {
  const Tensor mask = RandomMask({2, 1, 5, 6});
  std::fill_n(mask.data<bool>(), 6, false);
  return {Random({2, 5, 3, 4}, 1), Random({2, 6, 3, 4}, 2), Random({2, 6, 3, 7}, 3), mask,
          Random({3, 5, 6}, 4)};
}

Tensor Keras3Triangle(const Tensor& shape) {
  const auto size = [&](int64_t axis) {
    return Call<"StridedSlice">({shape, Ints({axis}), Ints({axis + 1}), Ints({1})},
                                {{"shrink_axis_mask", 1}});
  };
  const Tensor triangle =
      Call<"MatrixBandPart">({Truths(Call<"Pack">({size(2), size(3)})), Int(-1), Int(0)});
  return Call<"StridedSlice">(
      {triangle, Ints({0, 0, 0, 0}), Ints({0, 0, 0, 0}), Ints({1, 1, 1, 1})},
      {{"begin_mask", 12}, {"end_mask", 12}, {"new_axis_mask", 3}});
}

Program Keras3Attention(bool is_masked, bool is_causal) {
  return [=](const Tensors& in) {
    Tensor scores = Contracted("BTNH,BSNH->BNTS", in[0], in[1]) * 0.5;
    const Tensor shape = Call<"Shape">({scores});
    Tensor visible = Truths(shape);
    if (is_masked) visible = Call<"LogicalAnd">({visible, in[3]});
    if (is_causal) visible = Call<"LogicalAnd">({visible, Keras3Triangle(shape)});
    if (is_masked || is_causal) scores = Select(visible, scores, Number(-2.37e38));
    return Tensors{Contracted("BNTS,BSNH->BTNH", Weights(scores), in[2])};
  };
}

Program Keras2Attention(bool zeroes) {
  return [=](const Tensors& in) {
    const Tensor mask = Cast(in[3], DType::kFloat32);
    const Tensor scores = Contracted("aecd,abcd->acbe", in[1], in[0] * 0.5);
    const Tensor weights = Weights(scores + (1 - mask) * -1e9);
    return Tensors{Contracted("acbe,aecd->abcd", zeroes ? weights * mask : weights, in[2])};
  };
}

// With the key as `key_of` turns it to [batch, head, feature, time].
Program TorchAttention(const Unary& key_of) {
  return [=](const Tensors& in) {
    const Tensor root = Literal(Make({1, 1, 1, 1}, {0.7}));
    const Tensor scores = Times(Turned(in[0] * root), key_of(in[1]) * root);
    const Tensor weights = Weights(scores + Select(in[3], Number(0), Number(kMinusInfinity)));
    const Tensor cleaned = Select(Call<"IsNan">({weights}), Number(0), weights);
    return Tensors{Turned(Times(cleaned, Turned(in[2])))};
  };
}

// `adjust` comes between the first product and the softmax.
Program ByHand(const std::function<Tensor(const Tensor&, const Tensors&)>& adjust) {
  return [=](const Tensors& in) {
    const Tensor scores = Times(Turned(in[0]), Turned(in[1]), true);
    return Tensors{Times(Weights(adjust(scores, in)), Turned(in[2]))};
  };
}

Program WithBias() {
  return ByHand([](const Tensor& s, const Tensors& in) { return s / 2 + in[4]; });
}

TEST_CASE("each spelling of attention becomes the fused op") {
  const std::map<std::string, Program> spellings = {
      {"Keras 3", Keras3Attention(false, false)},
      {"Keras 3, masked", Keras3Attention(true, false)},
      {"Keras 3, causal", Keras3Attention(false, true)},
      {"Keras 3, both", Keras3Attention(true, true)},
      {"Keras 2", Keras2Attention(false)},
      {"Keras, with hidden weights zeroed", Keras2Attention(true)},
      {"Keras 3, by products",
       [](const Tensors& in) {
         const Tensor scores =
             Turned(Times(Turned(in[1]), Turned(in[0] * 0.5, {0, 2, 3, 1})), {0, 1, 3, 2});
         const Tensor weights =
             Select(in[3], Weights(Select(in[3], scores, Number(-1e9))), Number(0));
         return Tensors{Turned(Times(weights, Turned(in[2])))};
       }},
      {"a bias", WithBias()},
      {"two biases", ByHand([](const Tensor& s, const Tensors& in) {
         return in[4] + s + Select(in[3], Number(0), Number(-3e38));
       })},
      {"a bias that is subtracted",
       ByHand([](const Tensor& s, const Tensors& in) { return s - in[4]; })},
      {"a mask of what is hidden",
       ByHand([](const Tensor& s, const Tensors& in) { return Select(in[3], Number(-1e4), s); })},
      {"a scale that is computed", ByHand([](const Tensor& s, const Tensors& in) {
         return s / Call<"Sqrt">({SumAll(in[4] * in[4])});
       })},
      {"another order of the output", [](const Tensors& in) {
         const Tensor scores = Contracted("...qf,...kf->...qk", Turned(in[0]), Turned(in[1]));
         return Tensors{Contracted("bkhf,bhqk->qbfh", in[2], Weights(scores))};
       }}};
  const Tensors inputs = AttentionInputs();
  for (const auto& [name, body] : spellings) {
    for (const int num_unknown : {0, 3}) {
      CAPTURE(name, num_unknown);
      Rewritten(body, inputs, num_unknown).CheckBecomes("_Attention", "Softmax", inputs);
    }
  }
  Rewritten(Keras3Attention(true, true), inputs).CheckSecondDerivatives(inputs);
}

TEST_CASE("PyTorch's attention becomes the fused op, and copies no key") {
  const std::map<std::string, Unary> keys = {
      {"TorchScript", [](const Tensor& key) { return Turned(key, {0, 2, 3, 1}); }},
      {"Dynamo", [](const Tensor& key) {
         return Reshape(Turned(Reshape(Turned(key), {-1, 6, 4}), {0, 2, 1}), {2, 3, 4, 6});
       }}};
  Tensors inputs = AttentionInputs();
  for (const auto& [name, key_of] : keys) {
    CAPTURE(name);
    const Rewritten attention(TorchAttention(key_of), inputs);
    CHECK(Difference(attention.Call(inputs)[0], TorchAttention(key_of)(inputs)[0]) < 1e-5);
    CHECK(attention.Recorded("Transpose", inputs) == 0);
    Tensors seeing = inputs;
    seeing[3] = Call<"LogicalOr">({inputs[3], Make({6}, {1, 0, 0, 0, 0, 0}, DType::kBool)});
    attention.CheckBecomes("_Attention", "Softmax", seeing);
  }
}

TEST_CASE("attention without heads becomes the fused op") {
  const Program body = [](const Tensors& in) {
    return Tensors{Times(Weights(Times(in[0], Turned(in[1], {0, 2, 1})) + in[2]), in[1])};
  };
  const Tensors inputs = {Random({2, 5, 4}, 1), Random({2, 6, 4}, 2), Random({2, 1, 6}, 3)};
  for (const int num_unknown : {0, 2}) {
    Rewritten(body, inputs, num_unknown).CheckBecomes("_Attention", "Softmax", inputs);
  }
}

TEST_CASE("heads that share a key are not given copies of it") {
  const auto attention = [](const Unary& repeated) {
    return [=](const Tensors& in) {
      return Tensors{Times(Weights(Times(Turned(in[0]), repeated(in[1]), true)), repeated(in[2]))};
    };
  };
  const auto tiled = [](const Tensor& x, const Dims& dims) {
    return Call<"BroadcastTo">({x, Ints(dims)});
  };
  const Unary heads_first = [&](const Tensor& x) {
    return Reshape(tiled(Call<"ExpandDims">({Turned(x), Int(2)}), {2, 2, 3, 5, 4}), {2, 6, 5, 4});
  };
  const Unary time_first = [&](const Tensor& x) {
    const Tensor copies = tiled(Reshape(x, {2, 1, 5, 2, 4}), {2, 3, 5, 2, 4});
    return Reshape(Turned(copies, {0, 3, 1, 2, 4}), {2, 6, 5, 4});
  };
  const Unary interleaved = [&](const Tensor& x) {
    return Reshape(tiled(Call<"ExpandDims">({Turned(x), Int(1)}), {2, 3, 2, 5, 4}), {2, 6, 5, 4});
  };
  const Tensors inputs = {Random({2, 3, 6, 4}, 1), Random({2, 5, 2, 4}, 2),
                          Random({2, 5, 2, 4}, 3)};
  for (const auto& [repeated, copies] :
       {std::pair(heads_first, 0), std::pair(time_first, 0), std::pair(interleaved, 2)}) {
    const Rewritten rewritten(attention(repeated), inputs);
    rewritten.CheckBecomes("_Attention", "Softmax", inputs);
    CHECK(rewritten.Recorded("BroadcastTo", inputs) == copies);
  }
}

TEST_CASE("what is nearly attention stays as it is") {
  const auto scores_of = [](const Tensors& in) { return Times(in[0], in[1], true); };
  const std::map<std::string, Program> misses = {
      {"the weights are a result too",
       [&](const Tensors& in) {
         const Tensor weights = Weights(scores_of(in));
         return Tensors{Times(weights, in[2]), weights};
       }},
      {"the weights are stopped",
       [&](const Tensors& in) {
         return Tensors{Times(Call<"StopGradient">({Weights(scores_of(in))}), in[2])};
       }},
      {"the mix is over the queries",
       [&](const Tensors& in) {
         return Tensors{Contracted("bhqk,bhqf->bhkf", Weights(scores_of(in)), in[2])};
       }},
      {"the softmax is over the heads",
       [](const Tensors& in) {
         const Tensor weights = Weights(Contracted("bhqf,bhkf->bqkh", in[0], in[1]));
         return Tensors{Contracted("bqkh,bhkf->bhqf", weights, in[2])};
       }},
      {"the scores are capped",
       [&](const Tensors& in) {
         return Tensors{Times(Weights(Call<"Tanh">({scores_of(in)})), in[2])};
       }},
      {"the weights have a mask that the scores lack", [&](const Tensors& in) {
         const Tensor mask = Call<"Greater">({in[2], Number(0)});
         return Tensors{Times(Weights(scores_of(in)) * Cast(mask, DType::kFloat32), in[2])};
       }}};
  const Tensors inputs = {Random({3, 3, 3, 3}, 1), Random({3, 3, 3, 3}, 2),
                          Random({3, 3, 3, 3}, 3)};
  for (const auto& [name, miss] : misses) {
    CAPTURE(name);
    Rewritten(miss, inputs).CheckStays("_Attention", inputs);
  }
}

TEST_CASE("attention broadcasts and fails as its ops would, whatever was known of the sizes") {
  const Tensors usual = AttentionInputs();
  const auto with = [&](const std::map<int, Shape>& shapes) {
    Tensors inputs = usual;
    for (const auto& [i, shape] : shapes) inputs[i] = i == 3 ? RandomMask(shape) : Random(shape, i);
    return inputs;
  };
  const int num_unknown = GENERATE(0, 3);
  const Rewritten by_products(WithBias(), usual, num_unknown);
  by_products.Check(with({{0, {1, 5, 3, 4}}}));
  by_products.Check(with({{0, {2, 1, 1, 4}}}));
  by_products.Check(with({{1, {1, 6, 1, 4}}}));
  by_products.Check(with({{1, {2, 1, 3, 4}}}));
  by_products.Check(with({{1, {1, 6, 1, 4}}, {2, {1, 6, 1, 7}}}));
  by_products.Check(with({{4, {2, 2, 3, 5, 6}}}));
  const Rewritten by_einsum(Keras3Attention(true, false), usual, num_unknown);
  by_einsum.Check(with({{0, {1, 5, 3, 4}}, {1, {1, 6, 3, 4}}}));
  if (num_unknown == 0) return;
  by_products.CheckFails(with({{0, {2, 5, 6, 4}}, {4, {1, 5, 6}}}));
  by_products.CheckFails(with({{2, {2, 4, 3, 7}}}));
  by_einsum.CheckFails(with({{1, {1, 6, 3, 4}}}));
  by_einsum.CheckFails(with({{2, {2, 6, 1, 7}}}));
  Rewritten(Keras3Attention(false, false), usual, num_unknown)
      .CheckFails(with({{2, {1, 6, 3, 7}}}));
}

}  // namespace
}  // namespace capstan::testing
