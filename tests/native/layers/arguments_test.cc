#include "layers/models.h"
#include "nn/layers/wrappers.h"
#include "nn/tree/sequential.h"
#include "runtime/variable.h"
#include "support/catch.h"
#include "support/tensors.h"

namespace capstan::testing {

TEST_CASE("arguments that do not fit each other are refused when the layer is made") {
  const std::pair<std::vector<std::string>, std::string> cases[] = {
      {{"Conv2D(filters=3, size=1, groups=2)"}, "Conv2D: 3 filters do not divide into 2 groups"},
      {{"Conv2D(filters=1, size=1, padding=causal)"}, "only Conv1D and DepthwiseConv1D"},
      {{"MaxPool1D(size=2, padding=causal)"}, "only Conv1D and DepthwiseConv1D"},
      {{"Conv3D(filters=1, size=[2,2])"}, "size must be a depth, a height and a width"},
      {{"TransformerBlock(head_count=3, key_head_count=2, hidden_units=1)"}, "a multiple of"},
      {{"Dense(units=1)", "Bidirectional(sum)"}, "takes an Lstm or a Gru"},
      {{"Gru(units=1, backwards=true)", "Bidirectional(sum)"}, "that runs forwards"},
      {{"Gru(units=1)", "Bidirectional(max)"}, "not a kind of MergeMode"},
      {{"Dense(units=1)", "Regularize(-1 0)"}, "l1 must be 0 or more"}};
  for (const auto& item : cases) {
    CHECK_THROWS_WITH(LayerOf(item.first), ContainsSubstring(item.second));
  }
}

TEST_CASE("an input that does not fit is refused, and leaves the layer unbuilt") {
  const std::pair<std::string, std::string> cases[] = {
      {"Conv1D(filters=2, size=1, groups=2)", "do not divide into 2 groups"},
      {"Conv3D(filters=2, size=1)", "must have rank 5"},
      {"GroupNormalization()", "do not divide into 32 groups"},
      {"TransformerBlock(head_count=2, hidden_units=1)", "do not divide into 2 heads"},
      {"TransformerBlock(head_count=1, hidden_units=1, rotary_base=9)", "an even number"}};
  const Tensors x = {Random({1, 2, 3}, 1)};
  for (const auto& item : cases) {
    const Ref<nn::Layer> layer = LayerOf({item.first});
    CHECK_THROWS_WITH(layer->Call(x, false), ContainsSubstring(item.second));
    CHECK_FALSE(layer->IsBuilt());
  }
  const Tensor state = Random({1, 1}, 2);
  CHECK_THROWS_WITH(
      LayerOf({"Lstm(units=1)", "Bidirectional(sum)"})->Call(Tensors{x[0], state, state}, false),
      ContainsSubstring("either no states or all 4"));
  for (const char* call : {"Conv1D(filters=6, size=1)", "DepthwiseConv1D(size=1, dilation=2)"}) {
    CHECK_THROWS_WITH(
        WithRandomWeights(LayerOf({call}), x)->Call(Tensors{Random({1, 2, 6}, 1)}, false),
        ContainsSubstring("built for 3 channels"));
  }
}

TEST_CASE("a depthwise 3-D convolution is a plain one whose filters see one channel each") {
  const Tensors x = {Random({2, 3, 5, 4, 3}, 1)};
  const std::string window = "size=[2,3,2], strides=[1,2,1], padding=same, use_bias=false";
  const Ref<nn::Layer> depthwise =
      WithRandomWeights(LayerOf({"DepthwiseConv3D(depth_multiplier=2, " + window + ")"}), x);
  const Ref<nn::Layer> plain = WithRandomWeights(LayerOf({"Conv3D(filters=6, " + window + ")"}), x);
  const Numbers taps = Values(Read(depthwise->Variables()[0]));
  Numbers spread(taps.size() * 3);
  for (size_t i = 0; i < taps.size(); ++i) spread[i / 2 * 6 + i % 6] = taps[i];
  Variable::Of(plain->Variables()[0]).Assign(Make({2, 3, 2, 3, 6}, spread));
  CHECK(Difference(depthwise->Call(x, false)[0], plain->Call(x, false)[0]) < 1e-5);
  const auto slopes = [&](const Ref<nn::Layer>& layer) {
    return GradientsOf([&](const Tensors& in) { return layer->Call(in, false); }, x)[0];
  };
  CHECK(Difference(slopes(depthwise), slopes(plain)) < 1e-5);
}

TEST_CASE("a residual connection never broadcasts, and takes a shortcut instead") {
  const Tensors x = {Random({2, 3}, 1)};
  const Ref<nn::Layer> inner = LayerOf({"Dense(units=1)"});
  const Ref<nn::Layer> shortcut = LayerOf({"Dense(units=1)"});
  CHECK_THROWS_WITH(nn::NewResidual(inner)->Call(x, false),
                    ContainsSubstring("cannot add the float32[2,1] that Dense gave"));
  const Ref<nn::Layer> block = nn::NewResidual(inner, shortcut);
  const Numbers sums = Values(block->Call(x, false)[0]);
  CHECK(sums[1] ==
        Approx(Values(inner->Call(x, false)[0])[1] + Values(shortcut->Call(x, false)[0])[1]));
  CHECK(block->NamedVariables()[2].path == "shortcut/kernel");
}

TEST_CASE("a weight takes the penalty of the innermost layer that chooses it, once") {
  const Ref<nn::Layer> shared = LayerOf({"Dense(units=1)"});
  const Ref<nn::Layer> head = LayerOf({"Dense(units=1)"});
  const Ref<nn::Layer> model = nn::NewSequential({shared, shared, head});
  CHECK_FALSE(model->RegularizationLoss());
  model->SetRegularizer(nn::Regularizer{.l2 = 1});
  CHECK_THROWS_WITH(model->RegularizationLoss(), ContainsSubstring("has not been called"));
  model->Build({{DType::kFloat32, {1, 1}}});
  double value = 1;
  for (const Tensor& handle : model->Variables()) {
    Variable::Of(handle).Assign(Make(Variable::Of(handle).declared_shape(), {-++value}));
  }
  // The kernels are -2 and -4, and the biases -3 and -5.
  const Unary penalty = TracedUnary([&](const Tensor&) { return model->RegularizationLoss(); });
  const Tensor unused = Make(0);
  CHECK(Value(penalty(unused)) == 4 + 16);
  head->SetRegularizer(nn::Regularizer{.l1 = 10, .patterns = {"*"}});
  CHECK(Value(penalty(unused)) == 4 + 90);
  head->SetRegularizer(nn::Regularizer{});
  CHECK(Value(penalty(unused)) == 4);
  head->SetRegularizer(nn::Regularizer{.l1 = 1, .patterns = {"bias"}});
  shared->SetTrainable(false);
  CHECK(Value(penalty(unused)) == 16 + 5);
  head->SetRegularizer(nn::Regularizer{.l1 = 1, .patterns = {"kernal"}});
  CHECK_THROWS_WITH(penalty(unused), ContainsSubstring("'kernal' matches no weight of Dense"));
}

TEST_CASE("both directions of a recurrent layer have its regularizer") {
  const Ref<nn::Layer> layer = LayerOf({"Gru(units=1)", "Regularize(1 0)", "Bidirectional(sum)"});
  layer->Build({{DType::kFloat32, {1, 1, 1}}});
  for (const Tensor& handle : layer->Variables()) {
    Variable& variable = Variable::Of(handle);
    variable.Assign(Random(variable.declared_shape(), 1, DType::kFloat32, 1, 1));
  }
  CHECK(Value(layer->RegularizationLoss()) == 12);
}

}  // namespace capstan::testing
