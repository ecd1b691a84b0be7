#include "debugging/models.h"
#include "model/layer_summary.h"
#include "runtime/execute.h"

namespace capstan::testing {

TEST_CASE("a summary lists nested, frozen and shared layers, and counts each weight once") {
  const Ref<Layer> shared = DenseOf(30);
  const Ref<Layer> base = NewSequential({DenseOf(30), NewLayer("BatchNormalization", "")});
  const Ref<Layer> model = NewSequential({base, shared, shared, DenseOf(2)});
  base->SetTrainable("0", false);
  CHECK(Summarize(*model, {{DType::kFloat32, {-1, 100}}}).Text() ==
        "Layer  Kind                Output         Trainable  Frozen\n"
        "-----------------------------------------------------------\n"
        "0      Sequential          float32[?,30]         60   3,090\n"
        "0/0    Dense               float32[?,30]          0   3,030\n"
        "0/1    BatchNormalization  float32[?,30]         60      60\n"
        "1      Dense               float32[?,30]        930       0\n"
        "2      Dense, same as 1    float32[?,30]\n"
        "3      Dense               float32[?,2]          62       0\n"
        "-----------------------------------------------------------\n"
        "Total  Sequential          float32[?,2]       1,052   3,090\n"
        "4,142 parameters");
}

TEST_CASE("without inputs a summary goes by the first call, and runs nothing") {
  const Tensor calls = testing::NewVariable(Make(0, DType::kInt32));
  const Ref<Layer> counting = OwnLayer("Counting", [&](const Tensor& x) {
    Call<"AssignAddVariableOp">({calls, Int(1)});
    return x;
  });
  const Ref<Layer> model = NewSequential({counting, NewLayer("Dropout", "rate=0.5"), DenseOf(2)});
  CHECK_THAT(FailureOf([&] { Summarize(*model); }, Code::kFailedPrecondition),
             ContainsSubstring("call or build the model"));
  model->Call(Tensors{Random({7, 3}, 1)}, true);
  const LayerSummary summary = Summarize(*model);
  CHECK(summary.rows[0].outputs == "float32[?,2]");
  CHECK(summary.rows[0].trainable == 8);
  CHECK(summary.rows[0].frozen == 0);
  CHECK(Value(testing::Read(calls)) == 1);
}

TEST_CASE("a summary has the shapes of a layer that cannot be traced") {
  const Ref<Layer> model = NewSequential({OwnLayer("Peeking",
                                                   [](const Tensor& x) {
                                                     RequireData(x);
                                                     return x;
                                                   }),
                                          DenseOf(2)});
  CHECK(Summarize(*model, {{DType::kFloat32, {4, 3}}}).rows[2].outputs == "float32[4,2]");
  CHECK(Summarize(*model).rows[2].outputs == "float32[4,2]");
  CHECK_THAT(FailureOf([&] { Summarize(*model, {{DType::kFloat32, {4, 5}}}); }),
             ContainsSubstring("Sequential/1 (Dense), called with float32[4,5]"));
}

TEST_CASE("a loaded model has a summary by itself, and as a layer") {
  const Ref<Layer> loaded =
      Loaded(GENERATE("models/saved/keras_cnn_batch_norm", "saving/onnx/two_layers.onnx"));
  int64_t trainable = 0;
  for (const Tensor& variable : loaded->TrainableVariables())
    trainable += testing::Read(variable).size();
  const LayerSummary alone = Summarize(*loaded);
  CHECK(alone.rows[0].trainable == trainable);
  CHECK(alone.rows[0].outputs.starts_with("float32["));
  int64_t in_groups = 0;
  for (const auto& row : std::span(alone.rows).subspan(1)) in_groups += row.trainable;
  CHECK(alone.rows.size() > 2);
  CHECK(in_groups == trainable);

  loaded->SetTrainable(false);
  const LayerSummary within = Summarize(*NewSequential({loaded, DenseOf(1)}),
                                        *static_cast<ModelLayer&>(*loaded).InputTypes());
  REQUIRE(within.rows.size() == 3);
  CHECK(within.rows[1].outputs == alone.rows[0].outputs);
  CHECK(within.rows[1].frozen == trainable + alone.rows[0].frozen);
  CHECK(within.rows[0].trainable == within.rows[2].trainable);
}

}  // namespace capstan::testing
