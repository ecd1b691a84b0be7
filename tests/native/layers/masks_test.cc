#include "runtime/masks.h"

#include <cmath>

#include "autodiff/custom_gradient.h"
#include "layers/models.h"
#include "model/model_layer.h"
#include "nn/activations.h"
#include "nn/tree/host_layer.h"
#include "nn/tree/sequential.h"
#include "runtime/call.h"
#include "support/catch.h"
#include "support/files.h"
#include "support/tensors.h"

namespace capstan::testing {
namespace {

Tensor TwoOfThreeSteps() { return Make({1, 3}, {1, 1, 0}, DType::kBool); }

Tensor ShortSequence() { return WithMask(Random({1, 3, 4}, 1), TwoOfThreeSteps()); }

Tensor PoolOverTime(const Tensor& x) {
  return LayerOf({"GlobalAveragePool()"})->Call(Tensors{x}, false)[0];
}

}  // namespace

TEST_CASE("padding, whatever it holds, changes no output and no gradient") {
  const bool traced = GENERATE(false, true);
  const std::vector<std::vector<std::string>> stacks = {
      {"Lstm(units=3, return_sequences=true)", "Gru(units=2, backwards=true)"},
      {"Gru(units=3, return_sequences=true, reset_after=false)", "Bidirectional(concat)",
       "GlobalMaxPool()"},
      {"Lstm(units=3)", "Bidirectional(sum)"},
      {"MultiHeadAttention(head_count=2, head_size=2, rotary_base=10)", "Residual()",
       "Dropout(rate=0)", "RmsNormalization()", "ActivationLayer(activation=tanh)",
       "GlobalAveragePool()"},
      {"TransformerBlock(head_count=2, hidden_units=3, key_head_count=1)", "GlobalMaxPool()"},
      {"Conv1D(filters=2, size=3, padding=same)", "BatchNormalization()", "GlobalMaxPool()"},
      {"Conv1D(filters=4, size=2, dilation=2)", "GroupNormalization(groups=2)", "Gru(units=2)"},
      {"DepthwiseConv1D(size=3, strides=2, padding=causal)", "UpSampling1D()", "Gru(units=2)"},
      {"MaxPool1D(size=2)", "GlobalAveragePool()"},
      {"MaxPool1D(size=3, strides=1, padding=same)", "GlobalAveragePool()"},
      {"AveragePool1D(size=2, padding=same)", "GlobalAveragePool()"}};
  const Tensor real = Random({1, 5, 4}, 2);
  const Tensor mask = Make({1, 8}, {1, 1, 1, 1, 1, 0, 0, 0}, DType::kBool);
  for (const auto& stack : stacks) {
    CAPTURE(stack, traced);
    const Ref<nn::Layer> model = WithRandomWeights(LayerOf(stack), {real});
    const Program results = [&](const Tensors& in) {
      Tensors all;
      const auto forward = [&](const Tensors&) {
        return all = model->Call(Tensors{WithMask(in[0], in.size() > 1 ? in[1] : Tensor())}, true);
      };
      const Tensors gradients = GradientsOf(forward, model->TrainableVariables());
      all.append(gradients);
      return all;
    };
    // A layer that only passes the mask on still computes the padding, which must then be finite.
    const double filler = stack[1] == "Residual()" ? 1e3 : NAN;
    const Tensors inputs = {Call<"ConcatV2">({real, Make({1, 3, 4}, Numbers(12, filler)), Int(1)}),
                            mask};
    const Tensors got = (traced ? Traced(results, WithUnknownLengths(inputs, 2)) : results)(inputs);
    const Tensors wanted = results({real});
    for (size_t i = 0; i < got.size(); ++i) CHECK(Difference(got[i], wanted[i]) < 1e-4);
  }
}

TEST_CASE("a sequence that is all padding gives zeros, and moves no average") {
  const Tensor x = WithMask(Random({1, 2, 2}, 1), Make({1, 2}, {0, 0}, DType::kBool));
  for (const char* call : {"GlobalAveragePool()", "GlobalMaxPool()", "Lstm(units=2)"}) {
    CHECK(Values(LayerOf({call})->Call(Tensors{x}, false)[0]) == Numbers{0, 0});
  }
  CHECK(Values(LayerOf({"Flatten()"})->Call(Tensors{x}, false)[0]) == Numbers(4, 0));
  const Ref<nn::Layer> norm = LayerOf({"BatchNormalization(momentum=0.5)"});
  CHECK(std::isfinite(Value(SumAll(norm->Call(Tensors{x}, true)[0]))));
  CHECK(Values(Read(norm->Variables()[3])) == Numbers{1, 1});
}

TEST_CASE("a mask passes through the ops that leave the steps alone") {
  const Tensor x = ShortSequence();
  const Tensor other = Random({1, 3, 4}, 2);
  const std::vector<Unary> programs = {
      [&](const Tensor& y) { return y * 2 + Random({3, 4}, 3); },
      [&](const Tensor& y) { return nn::Activate("gelu", nn::Activate("softmax", y)); },
      [&](const Tensor& y) { return Call<"ConcatV2">({other, y, Int(-1)}); },
      [&](const Tensor& y) { return CallAll<"Split">({Int(2), y}, {{"num_split", 2}})[1]; },
      [&](const Tensor& y) { return Call<"BatchMatMulV2">({y, Random({4, 2}, 4)}); },
      [&](const Tensor& y) { return Reshape(y, {-1, 4}); },
      [&](const Tensor& y) {
        return Reshape(Call<"MatMul">({Reshape(y, {-1, 4}), Random({4, 2}, 4)}), {1, -1, 2});
      },
      [&](const Tensor& y) { return y - Sum(y, Int(-1), true); },
      [&](const Tensor& y) { return Sum(Call<"ExpandDims">({y, Int(2)}), Int(3)); },
      [&](const Tensor& y) { return y + Call<"ReverseV2">({y, Ints({1})}); },
      [&](const Tensor& y) {
        const auto same = CallbackOf([](const Tensors& in) { return in; });
        return CallWithCustomGradient(CurrentFrame(), *same, same, Tensors{y})[0];
      }};
  for (const Unary& program : programs) {
    CHECK(Values(MaskOf(program(x))) == Numbers{1, 1, 0});
    const Program masked_inside = [&](const Tensors& in) {
      return Tensors{MaskOf(program(WithMask(in[0], in[1])))};
    };
    const Tensors inputs = {other, TwoOfThreeSteps()};
    CHECK(Values(Traced(masked_inside, WithUnknownLengths(inputs, 2))(inputs)[0]) ==
          Numbers{1, 1, 0});
  }
  const Tensor later = WithMask(other, Make({1, 3}, {0, 0, 1}, DType::kBool));
  CHECK(Values(MaskOf(x + later)) == Numbers{1, 1, 1});
  CHECK_FALSE(MaskOf(other));
  CHECK_FALSE(IsMasked(Sum(x, Int(1))));
  CHECK_FALSE(IsMasked(Reshape(Sum(x, Int(1), true), {1, 4})));
}

TEST_CASE("a lost mask is an error where it would be needed, and names the cause") {
  const Tensor x = ShortSequence();
  const auto lost_in = [](const std::string& cause) {
    return ContainsSubstring("mask was lost in " + cause);
  };
  CHECK_THROWS_WITH(PoolOverTime(StepsOf(x, 1, 3) * 2), lost_in("StridedSlice"));
  CHECK_THROWS_WITH(PoolOverTime(Call<"ConcatV2">({x, x, Int(1)})), lost_in("ConcatV2"));
  CHECK_THROWS_WITH(PoolOverTime(Reshape(x, {1, 6, 2})), lost_in("Reshape"));
  CHECK_THROWS_WITH(MaskOf(Reshape(StepsOf(x, 0, 2), {2, 4}) * 2), lost_in("StridedSlice"));

  const Unary pool = TracedUnary(PoolOverTime);
  pool(WithMask(x, {}));
  CHECK_THROWS_WITH(pool(x), lost_in("a traced function's argument"));
  const Unary masking = [](const Tensor& y) { return WithMask(y, TwoOfThreeSteps()); };
  CHECK_THROWS_WITH(PoolOverTime(TracedUnary(masking)(WithMask(x, {}))),
                    lost_in("a traced function's result"));
  const auto traced = [&](const std::function<Tensor()>& body) {
    return TracedUnary([&](const Tensor&) { return PoolOverTime(body()); })(Make(1));
  };
  const auto give_x = [&]() -> const Tensor& { return x; };
  CHECK_THROWS_WITH(traced([&] { return Cond(Tensor::Of(true), give_x, give_x); }),
                    lost_in("a traced branch"));
  CHECK_THROWS_WITH(traced([&] { return Repeat(Int(2), x, [](const Tensor& y) { return -y; }); }),
                    lost_in("a traced loop"));

  const Tensor reversed = Call<"ReverseV2">({x, Ints({1})});
  CHECK(Difference(PoolOverTime(WithMask(reversed, Make({1, 3}, {0, 1, 1}, DType::kBool))),
                   PoolOverTime(x)) < 1e-6);
  CHECK(Difference(PoolOverTime(WithMask(reversed, {})), Sum(x, Int(1)) / 3) < 1e-6);
}

TEST_CASE("a layer that cannot heed a mask refuses it") {
  const Tensors x = {ShortSequence()};
  const auto refused = ContainsSubstring("has a mask, which cannot be heeded here");
  CHECK_THROWS_WITH(LayerOf({"Conv1DTranspose(filters=1, size=1)"})->Call(x, false), refused);
  const Ref<nn::Layer> loaded = New<ModelLayer>(Model::Load(TestFile("models/saved/keras_lstm")));
  CHECK_THROWS_WITH(loaded->Call(x, false), refused);
  CHECK_THROWS_WITH(WithMask(x[0], Make({1, 2}, {1, 1}, DType::kBool)),
                    ContainsSubstring("with the leading dimensions of float32[1,3,4]"));
  CHECK_THROWS_WITH(WithMask(x[0], Make({1, 3}, {1, 1, 1})), ContainsSubstring("must be bool"));
}

TEST_CASE("a host's layer sees the mask, and passes it on") {
  Numbers seen;
  const auto scale = CallbackOf([&](const Tensors& in) {
    seen = Values(MaskOf(in[0]));
    return Tensors{in[0] * 2};
  });
  const Ref<nn::Layer> model = nn::NewSequential(
      {nn::NewHostLayer("Scale", scale, nullptr, nullptr), LayerOf({"GlobalAveragePool()"})});
  const Tensor x = ShortSequence();
  CHECK(Difference(model->Call(Tensors{x}, false)[0], Sum(StepsOf(x, 0, 2), Int(1))) < 1e-6);
  CHECK(seen == Numbers{1, 1, 0});
}

TEST_CASE("attention heeds the mask of what it attends to") {
  const Tensor query = Random({1, 2, 3}, 3);
  const Tensor memory = ShortSequence();
  const Ref<nn::Layer> attention = WithRandomWeights(
      LayerOf({"MultiHeadAttention(head_count=2, head_size=2)"}), {query, memory});
  const Tensor real = WithMask(StepsOf(memory, 0, 2), {});
  const Tensor wanted = attention->Call(Tensors{query, real}, false)[0];
  CHECK(Difference(attention->Call(Tensors{query, memory}, false)[0], wanted) < 1e-6);
  const Tensors unmasked_key = {query, memory, WithMask(memory, {})};
  CHECK(Difference(attention->Call(unmasked_key, false)[0], wanted) < 1e-6);
}

TEST_CASE("a mask goes with the last tensor that has it") {
  const Tensor mask = TwoOfThreeSteps();
  Tensor y = WithMask(Random({1, 3, 4}, 1), mask) * 2;
  CHECK_FALSE(mask.IsSoleReference());
  y = {};
  CHECK(mask.IsSoleReference());
}

}  // namespace capstan::testing
