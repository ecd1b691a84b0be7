#include <cmath>

#include "debugging/models.h"
#include "nn/losses.h"
#include "nn/optimizers/optimizer.h"

namespace capstan::testing {
namespace {

Tensor Checked(const Unary& f, const Tensor& x, bool enabled = true) {
  const Frame frame = debug::WithNanCheck(CurrentFrame(), enabled);
  const FrameScope scope(frame);
  return f(x);
}

Tensor LogOf(const Tensor& x) { return Call<"Log">({x}); }

}  // namespace

TEST_CASE("the check names the op and the layer, even of a NaN that a fused loop would drop") {
  const Ref<Layer> model =
      NewSequential({OwnLayer("Shift", [](const Tensor& x) { return x - 2; }),
                     OwnLayer("Gate", [](const Tensor& x) {
                       return Select(Call<"Greater">({x, ScalarLike(0, x)}), LogOf(x * 2), x) + 1;
                     })});
  const Unary call = InWay(AnyWay(), Applying(model));
  const Tensor x = Make({3}, {1, 2.5, 0});
  CHECK(Values(call(x)) == Numbers{0, 1, -1});
  const std::string message = FailureOf([&] { Checked(call, x); });
  CHECK_THAT(message, ContainsSubstring("Log made a NaN, 2 of them in float32[3]; its inputs are "
                                        "float32[3] from -4 to 1"));
  CHECK_THAT(message, ContainsSubstring("in layer Sequential/1 (Gate), called with float32[3]"));
  CHECK(Values(call(x)) == Numbers{0, 1, -1});
}

TEST_CASE("the check names the gradient that makes a NaN") {
  const Ref<Layer> model =
      NewSequential({OwnLayer("Square", [](const Tensor& x) { return x * x; }),
                     OwnLayer("Root", [](const Tensor& x) { return Call<"Sqrt">({x}); })});
  const Unary forward = InWay(GENERATE(Way::kEager, Way::kTraced, Way::kInBranch), Applying(model));
  const Unary gradient = InWay(AnyWay(), Derivative(forward));
  CHECK(Value(Checked(forward, Make(0))) == 0);
  const std::string message = FailureOf([&] { Checked(gradient, Make(0)); });
  CHECK_THAT(message, ContainsSubstring("made a NaN in the gradient of Mul"));
  CHECK_THAT(message,
             ContainsSubstring("Sequential/0 (Square), called with float32[], in the backward"));
}

TEST_CASE("the check sees every trip of a loop, and what the compiler would fold") {
  const Unary loop = TracedUnary([](const Tensor& x) { return Repeat(Int(3), x, LogOf); });
  CHECK_THAT(FailureOf([&] { Checked(loop, Make(2)); }), ContainsSubstring("Log made a NaN"));
  const Unary folded = TracedUnary([](const Tensor& x) { return x + LogOf(ScalarLike(-1, x)); });
  CHECK(std::isnan(Value(folded(Make(1)))));
  CHECK_THAT(FailureOf([&] { Checked(folded, Make(1)); }), ContainsSubstring("Log made a NaN"));
}

TEST_CASE("the check knows every inexact dtype, and lets infinities pass") {
  const DType dtype = GENERATE(DType::kFloat16, DType::kBFloat16, DType::kFloat32, DType::kFloat64,
                               DType::kComplex64, DType::kComplex128);
  const Tensor x = Make({3}, {1, -HUGE_VAL, HUGE_VAL}, dtype);
  CHECK(Checked([](const Tensor& y) { return y + y; }, x).size() == 3);
  CHECK_THAT(FailureOf([&] { Checked([](const Tensor& y) { return y - y.Alias(); }, x); }),
             ContainsSubstring("Sub made a NaN, 2 of them"));
}

TEST_CASE("a NaN in the data is blamed on no op, and may be moved and replaced") {
  const Tensor x = Make({2, 1}, {1, NAN});
  const Way way = GENERATE(Way::kEager, Way::kTraced);
  const Unary model = InWay(way, Applying(NewSequential({NewLayer("Flatten", ""), DenseOf(1)})));
  const std::string message = FailureOf([&] { Checked(model, x); });
  CHECK_THAT(message, ContainsSubstring("MatMul was given a NaN, in input 0 (float32[2,1])"));
  CHECK_THAT(message, ContainsSubstring("Sequential/1 (Dense)"));
  const Unary filled = InWay(way, [](const Tensor& y) {
    const Tensor flat = Reshape(y, {2});
    return Select(Call<"IsNan">({flat}), ScalarLike(0, y), flat) * 2;
  });
  CHECK(Values(Checked(filled, x)) == Numbers{2, 0});
}

TEST_CASE("the check sees a NaN that an update leaves in a variable") {
  const Tensor variable = testing::NewVariable(Make(HUGE_VAL));
  const Unary update = [&](const Tensor& x) {
    Call<"AssignSubVariableOp">({variable, x});
    return x;
  };
  const auto failure = [&] { return FailureOf([&] { Checked(update, Make(HUGE_VAL)); }); };
  CHECK_THAT(failure(), ContainsSubstring("AssignSubVariableOp made a NaN"));
  CHECK_THAT(failure(), ContainsSubstring("was given a NaN, in input 0"));
}

TEST_CASE("the check names a fused op, and a part of a loaded model") {
  const Unary norm = InWay(AnyWay(), Applying(NewLayer("LayerNormalization", "")));
  CHECK_THAT(FailureOf([&] { Checked(norm, Make({1, 2}, {HUGE_VAL, 1})); }),
             ContainsSubstring("LayerNorm made a NaN"));
  const Ref<Layer> loaded = Loaded("models/saved/keras_mlp");
  const int64_t width = static_cast<ModelLayer&>(*loaded).InputTypes()->at(0).shape[1];
  const Unary call = InWay(Way::kTraced, Applying(loaded));
  CHECK_THAT(FailureOf([&] { Checked(call, Make({1, width}, Numbers(width, NAN))); }),
             ContainsSubstring(", in its part '"));
}

TEST_CASE("the check can be turned off inside itself") {
  const Unary unchecked = [](const Tensor& x) { return Checked(LogOf, x, false); };
  CHECK(std::isnan(Value(Checked(unchecked, Make(-1)))));
  CHECK_FALSE(debug::WithNanCheck(debug::WithNanCheck({}, true), false).monitor);
}

TEST_CASE("a sound training step passes the check, with a sequence that is all padding") {
  const Ref<Layer> model =
      NewSequential({NewLayer("Embedding", "vocabulary_size=5, width=4, mask_zero=true"),
                     NewLayer("TransformerBlock", "head_count=2, hidden_units=4"),
                     NewLayer("Gru", "units=4, return_sequences=true"),
                     NewLayer("MultiHeadAttention", "head_count=2, head_size=2"),
                     NewLayer("LayerNormalization", ""), NewLayer("Lstm", "units=3"),
                     NewLayer("BatchNormalization", ""), NewLayer("Dropout", "rate=0.5"),
                     NewLayer("Dense", "units=2, activation=gelu")});
  const Ref<nn::Optimizer> optimizer = nn::NewOptimizer("Adam", "");
  const Unary step = InWay(GENERATE(Way::kEager, Way::kTraced), [&](const Tensor& x) {
    const auto tape = New<Tape>();
    const Frame frame = tape->Start(CurrentFrame());
    Tensor loss;
    {
      const FrameScope scope(frame);
      loss = nn::Loss("SparseCategoricalCrossEntropy", "", Ints({0, 1}),
                      model->Call(Tensors{x}, true)[0]);
    }
    const Tensors variables = model->TrainableVariables();
    Tensors gradients;
    for (const Gradient& each : tape->Differentiate({{&loss, 1}, variables})) {
      gradients.push_back(each.ToDense());
    }
    optimizer->Apply(variables, gradients);
    return loss;
  });
  CHECK(Value(Checked(step, Make({2, 2}, {0, 0, 1, 4}, DType::kInt32))) > 0);
  CHECK(optimizer->iterations() == 1);
}

}  // namespace capstan::testing
