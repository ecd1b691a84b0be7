#include "autodiff/tape.h"
#include "core/allocator.h"
#include "fit/plans.h"
#include "runtime/cancellation.h"
#include "runtime/masks.h"

namespace capstan::testing {
namespace {

using nn::Dataset;

Tensor RowsOf(const Tensor& all, int64_t first, int64_t count) {
  return Call<"GatherV2">({all, Call<"Range">({Int(first), Int(first + count), Int(1)}), Int(0)});
}

// A sequence labeller with a sparse table, padding, ignored labels, a penalty and a second output.
Plan Tagger(std::string_view settings) {
  SetRandomSeed(3);
  const auto table = NewLayer("Embedding", "vocabulary_size=40, width=4, data_type=float64");
  const auto tags = NewLayer("Dense", "units=3");
  const auto score = NewLayer("Dense", "units=1");
  tags->SetRegularizer(nn::Regularizer{.l2 = 0.1});
  const auto forward = [=](const Tensors& x) {
    const Tensors hidden = table->Call(x, true);
    return Tensors{tags->Call(hidden, true)[0],
                   WithMask(score->Call(hidden, true)[0], Call<"Greater">({x[0], Int(12)}))};
  };
  Plan plan{LayerOf(forward, {table, tags, score}), Settings(settings)};
  plan.model->Build({{DType::kInt32, {1, 5}}});
  plan.data.inputs = {Classes({23, 5}, 1, 40)};
  plan.data.labels = {Classes({23, 5}, 2, 4) - Int(1), Random({23, 5, 1}, 3, DType::kFloat64)};
  plan.data.weights = {Random({23}, 4, DType::kFloat64, 0, 2)};
  plan.Add({"tag",
            NewLoss("SparseCategoricalCrossEntropy", "ignore_index=-1"),
            1,
            {NewMetric("Accuracy")},
            {1, 2, 3}});
  plan.Add({"score", NewLoss("MeanSquaredError"), 0.5});
  return plan;
}

// Batches [2, length, 3] of each length from 1 up, and labels [2, length, 1].
Plan Lengthening(int longest, const Program& before) {
  const auto dense = NewLayer("Dense", "units=1");
  Plan plan{LayerOf([=](const Tensors& x) { return dense->Call(before(x), true); }, {dense}),
            Settings("epochs=2")};
  const auto batch = [](const Tensors& n) {
    return Tensors{Random({2, n[0].ToInt(), 3}, 1), Random({2, n[0].ToInt(), 1}, 2)};
  };
  const Tensors lengths = {Call<"Range">({Int(1), Int(longest + 1), Int(1)})};
  plan.data.dataset = Dataset::OfRows(lengths).Map(CallbackOf(batch));
  plan.Add({"", NewLoss("MeanSquaredError")});
  return plan;
}

TEST_CASE("Fit takes the steps of a hand-written loop, and weighs an uneven last batch rightly") {
  const Plan plan = Classifier(
      GENERATE("batch_size=10, shuffle=false", "batch_size=10, shuffle=false, eager=true"));
  const History history = Train(plan);

  const Plan by_hand = Classifier("");
  const auto optimizer = NewOptimizer("Sgd", "learning_rate=0.25");
  const Tensors variables = by_hand.model->Variables();
  double total = 0;
  double right = 0;
  for (const int first : {0, 10, 20}) {
    const int count = std::min(10, 23 - first);
    const Tensors x = {RowsOf(plan.data.inputs[0], first, count)};
    const Tensor labels = RowsOf(plan.data.labels[0], first, count);
    const auto loss = [&](const Tensors&) {
      const Tensor y = by_hand.model->Call(x, true)[0];
      const Tensor guesses = Cast(Call<"ArgMax">({y, Int(1)}), DType::kInt32);
      right += Value(SumAll(Cast(Call<"Equal">({guesses, labels}), DType::kFloat64)));
      Tensor mean = nn::Loss("SparseCategoricalCrossEntropy", "", labels, y);
      total += Value(mean) * count;
      return Tensors{mean};
    };
    optimizer->Apply(variables, GradientsOf(loss, variables));
  }
  CHECK(Distance(WeightsOf(plan), WeightsOf(by_hand)) < 1e-13);
  CHECK(ValueOf(history.epochs[0], "loss") == Approx(total / 23).epsilon(1e-13));
  CHECK(ValueOf(history.epochs[0], "accuracy") == Approx(right / 23).epsilon(1e-13));
}

TEST_CASE("accumulated batches take the step of one large batch, however unevenly they count") {
  const Plan large = Tagger("epochs=3, batch_size=12");
  const Numbers before = WeightsOf(large);
  const History wanted = Train(large, "learning_rate=0.25, momentum=0.5");
  const Plan small = Tagger(GENERATE("epochs=3, batch_size=4, accumulation_steps=3",
                                     "epochs=3, batch_size=1, accumulation_steps=12, eager=true"));
  const History got = Train(small, "learning_rate=0.25, momentum=0.5");
  CHECK(Distance(WeightsOf(large), before) > 0.1);
  CHECK(Distance(WeightsOf(small), WeightsOf(large)) < 1e-12);
  CHECK(got.Names() == std::vector<std::string>{"loss", "tag_loss", "score_loss", "tag_accuracy",
                                                "learning_rate"});
  for (const std::string& name : got.Names()) {
    CHECK(Distance(CurveOf(got, name), CurveOf(wanted, name)) < 1e-12);
  }
}

TEST_CASE("a summed loss accumulates as a sum") {
  Plan plan = Constant("batch_size=2, accumulation_steps=2", {1, 2, 3});
  plan.objectives[0].loss = NewLoss("MeanSquaredError", "reduction=sum");
  CHECK(CurveOf(Train(plan), "loss") == Numbers{14});
  CHECK(WeightsOf(plan) == Numbers{3});
}

TEST_CASE("counting the batches of a step moves no statistic") {
  Plan plan = Constant("batch_size=2, accumulation_steps=2, shuffle=false", {0, 0, 0, 0});
  const auto count = NewVariable(Make(0));
  const Ref<nn::Layer> dense = plan.model;
  Variable::Of(count).set_role(Variable::Role::kState);
  plan.model = LayerOf(
      [=](const Tensors& x) {
        Call<"AssignAddVariableOp">({count, Make(1)});
        return dense->Call(x, true);
      },
      {dense});
  dense->Build({{DType::kFloat64, {1, 1}}});
  Train(plan);
  CHECK(Value(Read(count)) == 2);
}

TEST_CASE("the total is the weighted losses and the penalty") {
  Plan plan = Tagger("batch_size=7");
  const Figures figures = nn::fit::Evaluate(plan, EmptyFrame());
  const double penalty = Value(plan.model->RegularizationLoss());
  CHECK(penalty > 0.1);
  CHECK(ValueOf(figures, "loss") ==
        Approx(ValueOf(figures, "tag_loss") + 0.5 * ValueOf(figures, "score_loss") + penalty));
  plan.settings = Settings("batch_size=23");
  for (const auto& [name, value] : nn::fit::Evaluate(plan, EmptyFrame())) {
    CHECK(ValueOf(figures, name) == Approx(value).epsilon(1e-12));
  }
}

TEST_CASE("class weights multiply sample weights, and leave the validation alone") {
  Plan plan = Constant("", {1, 0, 0, 0});
  plan.objectives[0] = {"", NewLoss("BinaryCrossEntropy"), 1, {NewMetric("Accuracy")}, {1, 5}};
  plan.validation = plan.data;
  plan.data.weights = {Make({4}, {2, 1, 1, 0})};
  const Figures figures = Train(plan, "learning_rate=1").epochs[0];
  CHECK(ValueOf(figures, "loss") == Approx(std::log(2) * 12 / 4));
  CHECK(ValueOf(figures, "accuracy") == 0.75);
  CHECK(WeightsOf(plan)[0] == Approx((10 * 0.5 - 2 * 0.5) / 4));
  CHECK(ValueOf(figures, "val_loss") == Approx(std::log(1 + std::exp(1)) - 0.25));

  plan.settings = Settings("weigh_metrics=true");
  CHECK(ValueOf(Train(plan).epochs[0], "accuracy") == 0.5);
  plan.objectives[0].class_weights = {1, 2, 3};
  CHECK_THROWS_WITH(Train(plan), ContainsSubstring("3 class weights"));
}

TEST_CASE("a validation split is never trained on, and is the same in every epoch") {
  Plan plan =
      Constant("epochs=3, batch_size=3, validation_split=0.25", {1, 2, 4, 8, 16, 32, 64, 128});
  plan.objectives[0].loss = NewLoss("MeanAbsoluteError", "reduction=sum");
  if (GENERATE(false, true)) {
    const Tensors rows = {plan.data.inputs[0], plan.data.labels[0]};
    plan.data = {Dataset::OfRows(rows).Shuffle()};
  }
  const History history = Train(plan, "learning_rate=0");
  const double held_out = ValueOf(history.epochs[0], "val_loss");
  CHECK(std::popcount(static_cast<unsigned>(held_out)) == 2);
  CHECK(CurveOf(history, "val_loss") == Numbers(3, held_out));
  CHECK(CurveOf(history, "loss") == Numbers(3, 255 - held_out));
}

TEST_CASE("with steps per epoch, the data goes on where the last epoch left it") {
  Plan plan = Constant("epochs=3, batch_size=1, steps_per_epoch=2, shuffle=false", {1, 2, 4});
  plan.objectives[0].loss = NewLoss("MeanAbsoluteError", "reduction=sum");
  CHECK(CurveOf(Train(plan, "learning_rate=0"), "loss") == Numbers{3, 5, 6});
  plan.data = {Dataset::OfRows(Tensors{plan.data.inputs[0], plan.data.labels[0]}).Repeat()};
  CHECK(CurveOf(Train(plan, "learning_rate=0"), "loss") == Numbers{3, 5, 6});
  plan.settings = Settings("batch_size=1");
  CHECK_THROWS_WITH(Train(plan), ContainsSubstring("never ends"));
}

TEST_CASE("batches of ever new lengths are traced a few times only") {
  int calls = 0;
  Train(Lengthening(50, [&](const Tensors& x) {
    ++calls;
    return x;
  }));
  CHECK(calls == 1 + TracedFunction::kMostExactTraces + 1);
}

TEST_CASE("a model that must know each length trains as it does eagerly") {
  const auto scaled = [](const Tensors& x) {
    Check(x[0].dim(1) > 0, "the length is unknown");
    return Tensors{x[0] / static_cast<double>(x[0].dim(1))};
  };
  SetRandomSeed(1);
  const Plan traced = Lengthening(36, scaled);
  Train(traced);
  SetRandomSeed(1);
  Plan eager = Lengthening(36, scaled);
  eager.settings.eager = true;
  Train(eager);
  CHECK(Distance(WeightsOf(traced), WeightsOf(eager)) < 1e-5);
}

TEST_CASE("memory stays flat") {
  Plan plan = Classifier(GENERATE("epochs=30, batch_size=4, validation_split=0.2",
                                  "epochs=30, batch_size=4, accumulation_steps=2"));
  std::vector<std::pair<int64_t, int64_t>> live;
  plan.callbacks = {New<Hearing>([&](const Report& report) {
    const MemoryStats stats = GetMemoryStats();
    if (report.stage == Stage::kEpochEnd) live.emplace_back(stats.live_handles, stats.live_bytes);
    return false;
  })};
  Train(plan);
  CHECK(live[29] == live[2]);
}

TEST_CASE("a cancellation stops it between whole steps, and bfloat16 reaches the model") {
  Plan plan = Constant("epochs=1000000, batch_size=1, bfloat16=true, eager=true", {1, 1});
  const auto source = New<StopSource>(0);
  plan.callbacks = {New<Hearing>([&](const Report& report) {
    CHECK(CurrentFrame().bfloat16_products);
    if (report.stage == Stage::kTraining) source->Cancel();
    return false;
  })};
  const auto optimizer = NewOptimizer("Sgd", "learning_rate=0.25");
  CHECK(CodeOf([&] { nn::fit::Fit(plan, {.cancellation = source}, optimizer); }) ==
        Code::kCancelled);
  CHECK(WeightsOf(plan) == Numbers{0.5});
}

TEST_CASE("Predict joins the batches, and leaves out a dataset's labels") {
  Plan plan = Classifier("batch_size=5");
  const Tensor wanted = plan.model->Call(plan.data.inputs, false)[0];
  const Tensors both = {plan.data.inputs[0], plan.data.labels[0]};
  plan.objectives.clear();
  CHECK(Difference(nn::fit::Predict(plan, EmptyFrame())[0], wanted) < 1e-13);
  plan.data = {Dataset::OfRows(both)};
  plan.settings = Settings();
  CHECK(Difference(nn::fit::Predict(plan, EmptyFrame())[0], wanted) < 1e-13);
  CHECK_THROWS_WITH(nn::fit::Predict(Lengthening(3, [](const Tensors& x) { return Tensors{x[0]}; }),
                                     EmptyFrame()),
                    ContainsSubstring("cannot be joined"));
}

TEST_CASE("slips are named") {
  Plan plan = Classifier("");
  const Tensors both = {plan.data.inputs[0], plan.data.labels[0]};
  const Dataset rows = Dataset::OfRows(both);
  const auto slip = [&](const char* message, const std::function<void()>& change) {
    DYNAMIC_SECTION(message) {
      change();
      CHECK_THROWS_WITH(Train(plan), ContainsSubstring(message));
    }
  };
  slip("no batch", [&] { plan.data = {rows.Map(CallbackOf([](const Tensors& x) { return x; }))}; });
  slip("labels[0] is 7", [&] {
    plan.data.labels = {Make({23}, Numbers(23, 7), DType::kInt32)};
    plan.objectives[0].class_weights = {1, 2, 3};
  });
  slip("no examples", [&] { plan.data = {rows.Take(0).Batch(2)}; });
  slip("2 tensors of labels, for 1", [&] { plan.data.labels.push_back(both[1]); });
  slip("is all of it frozen", [&] { plan.model->SetTrainable(false); });
  slip("give the input count",
       [&] { plan.data = {Dataset::OfRows(Tensors{both[0], both[1], both[1]}).Batch(4)}; });
  slip("already has batches of 4", [&] {
    plan.data = {rows.Batch(4)};
    plan.settings = Settings("batch_size=5");
  });
  slip("would be in both parts", [&] {
    plan.data = {rows.Shuffle().Batch(4)};
    plan.settings = Settings("validation_split=0.2");
  });
  slip("has 1 outputs", [&] {
    plan.Add({"", NewLoss("Huber")});
    plan.data.labels.push_back(both[1]);
  });
  slip("epoch 1, step 1: ", [&] { plan.data.inputs[0] = both[0] * NAN; });
  slip("the figures are loss, accuracy", [&] { plan.plateau.emplace("val_loss", ""); });
}

}  // namespace
}  // namespace capstan::testing
