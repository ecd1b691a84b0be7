#include "plans.h"

namespace capstan::testing {
namespace {

// The same classifier each time. `ending` is applied to its logits.
Plan Ending(const std::string& settings, bool binary, const Program& ending) {
  SetRandomSeed(7);
  Plan plan{NewSequential({NewLayer("Dense", binary ? "units=1" : "units=3"), LayerOf(ending)}),
            Settings(settings)};
  plan.data.inputs = {Random({23, 4}, 1, DType::kFloat64)};
  plan.data.labels = {Classes({23}, 2, binary ? 2 : 3)};
  plan.Add({"",
            NewLoss(binary ? "BinaryCrossEntropy" : "SparseCategoricalCrossEntropy",
                    "label_smoothing=0.1"),
            1,
            {NewMetric("Accuracy"), NewMetric("Auc")}});
  return plan;
}

Program Squashing(bool binary, double scale = 1) {
  return [=](const Tensors& x) {
    return Tensors{binary ? Call<"Sigmoid">({x[0] * scale}) : Call<"Softmax">({x[0] * scale})};
  };
}

void RequireSameTraining(const Plan& squashed, const std::function<Plan()>& plain) {
  const History got = Train(squashed);
  const Plan other = plain();
  const History wanted = Train(other);
  CHECK(Distance(WeightsOf(squashed), WeightsOf(other)) < 1e-9);
  for (const char* figure : {"loss", "val_loss", "val_accuracy", "auc"}) {
    CHECK(Distance(CurveOf(got, figure), CurveOf(wanted, figure)) < 1e-9);
  }
}

TEST_CASE("a model that ends in a softmax or a sigmoid trains as one that gives logits") {
  const bool binary = GENERATE(false, true);
  const std::string settings = std::string("epochs=2, batch_size=5, validation_split=0.3") +
                               GENERATE("", ", eager=true", ", accumulation_steps=2");
  const Program squash = Squashing(binary);
  const Program reshaped = [=](const Tensors& x) {
    return Tensors{ReshapeLike(Reshape(squash(x)[0], {-1}), x[0])};
  };
  const Program endings[] = {squash, reshaped, Traced(Traced(reshaped))};
  const Program& ending = endings[GENERATE(0, 1, 2)];
  RequireSameTraining(Ending(settings, binary, ending),
                      [&] { return Ending(settings, binary, [](const Tensors& x) { return x; }); });
}

TEST_CASE("a probability that is rounded to 0 or 1 keeps its loss and its gradient") {
  const bool binary = GENERATE(false, true);
  const auto trained = [&](const Program& ending) {
    const Plan plan = Ending("", binary, ending);
    Numbers all = CurveOf(Train(plan), "loss");
    for (const double weight : WeightsOf(plan)) all.push_back(weight);
    return all;
  };
  CHECK(Distance(trained(Squashing(binary, 1e4)),
                 trained([](const Tensors& x) { return Tensors{x[0] * 1e4}; })) < 1e-9);
}

TEST_CASE("a sigmoid inside a model leaves its output logits") {
  const Program gated = [](const Tensors& x) { return Tensors{Call<"Sigmoid">(x) * 1.0}; };
  Plan plan = Ending("", true, gated);
  const double loss = ValueOf(nn::fit::Evaluate(plan, EmptyFrame()), "loss");
  const Tensor output = plan.model->Call(plan.data.inputs, false)[0];
  CHECK(loss == Approx(Value(plan.objectives[0].loss->Call(plan.data.labels[0], output, {}))));
}

TEST_CASE("a categorical cross-entropy of one score is refused") {
  Plan plan = Constant("", {0, 1});
  plan.objectives[0].loss = NewLoss("CategoricalCrossEntropy");
  CHECK_THROWS_WITH(Train(plan), ContainsSubstring("for one score, use the binary one"));
}

TEST_CASE("Predict does not give labels to a model as an optional input") {
  Plan plan{NewLayer("MultiHeadAttention", "head_count=1, head_size=2"), Settings()};
  const Tensors both = {Random({4, 3, 2}, 1), Random({4, 3, 2}, 2)};
  const Tensor wanted = plan.model->Call(Tensors{both[0]}, false)[0];
  plan.data = {nn::Dataset::OfRows(both)};
  CHECK(Difference(nn::fit::Predict(plan, EmptyFrame())[0], wanted) < 1e-6);
}

}  // namespace
}  // namespace capstan::testing
