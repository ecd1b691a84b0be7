#include "fit/plans.h"

namespace capstan::testing {
namespace {

// The weight goes 0, 2, 3, 3.5 and so on, past a validation label of 3.
Plan Overshooting(std::string_view settings) {
  Plan plan = Constant(settings, {4});
  plan.validation = Constant("", {3}).data;
  return plan;
}

TEST_CASE("early stopping waits out its patience, and restores the best weights") {
  Plan plan = Overshooting("epochs=100");
  const bool restores = GENERATE(true, false);
  plan.early_stopping.emplace("", fmt::format("patience=2, restore_best={}", restores));
  const History history = Train(plan);
  CHECK(CurveOf(history, "val_loss") == Numbers{1, 0, 0.25, 0.5625});
  CHECK(history.best_epoch == 2);
  CHECK(history.stopped_early);
  CHECK(WeightsOf(plan) == Numbers{restores ? 3 : 3.75});
}

TEST_CASE("the best weights are restored when the epochs run out too") {
  Plan plan = Overshooting("epochs=3");
  plan.early_stopping.emplace("", "");
  CHECK_FALSE(Train(plan).stopped_early);
  CHECK(WeightsOf(plan) == Numbers{3});
}

TEST_CASE("a watch knows which way a metric is better, or asks") {
  Plan plan = Overshooting("epochs=4");
  plan.objectives[0].metrics = {nn::NewHostMetric(
      "output", CallbackOf([](const Tensors& x) { return Tensors{x[1]}; }), nullptr)};
  plan.early_stopping.emplace("val_output", "");
  CHECK_THROWS_WITH(Train(plan), ContainsSubstring("whether a higher 'val_output' is better"));
  plan.early_stopping.emplace("val_output", "higher_is_better=1, min_delta=0.8");
  CHECK(Train(plan).best_epoch == 2);

  Plan classifier = Classifier("epochs=30, batch_size=8");
  classifier.early_stopping.emplace("accuracy", "patience=30");
  const History history = Train(classifier);
  const Numbers curve = CurveOf(history, "accuracy");
  CHECK(history.best_epoch == std::ranges::max_element(curve) - curve.begin() + 1);
  CHECK(history.best_epoch > 1);
}

TEST_CASE("a plateau lowers the rate, after any cooldown and down to its floor") {
  Plan plan = Constant("epochs=9", {0});
  plan.plateau.emplace("", "patience=2, factor=0.5, cooldown=1, min_rate=0.1");
  CHECK(CurveOf(Train(plan), "learning_rate") ==
        Numbers{0.25, 0.25, 0.25, 0.125, 0.125, 0.125, 0.1, 0.1, 0.1});
}

TEST_CASE("a callback hears each stage, may unfreeze, and may stop within an epoch") {
  Plan plan = Classifier("epochs=5, batch_size=10");
  plan.model->SetTrainable("0", false);
  const double frozen = WeightsOf(plan)[0];
  std::string heard;
  plan.callbacks = {New<Hearing>([&](const Report& report) {
    heard += fmt::format("{}:{}.{} ", static_cast<int>(report.stage), report.epoch, report.step);
    if (report.stage == Stage::kEpochEnd && report.epoch == 1) {
      CHECK(WeightsOf(plan)[0] == frozen);
      plan.model->SetTrainable(true);
    }
    return report.epoch == 2 && report.step == 1;
  })};
  const History history = Train(plan);
  CHECK(heard == "0:0.0 1:1.0 2:1.1 2:1.2 2:1.3 5:1.3 1:2.0 2:2.1 5:2.1 6:2.1 ");
  CHECK(history.epochs.size() == 2);
  CHECK(history.stopped_early);
  CHECK(WeightsOf(plan)[0] != frozen);
}

TEST_CASE("a log gets whole lines, and a terminal a bar that fits and is wiped") {
  Plan plan = Overshooting("epochs=2");
  std::vector<std::string> texts;
  plan.audience.console = [&](const std::string& text) { texts.push_back(text); };
  Train(plan);
  REQUIRE(texts.size() >= 2);
  CHECK_THAT(texts.back(),
             Catch::Matchers::Matches("epoch 2/2  loss 4.0000  val_loss 0.0000  [0-9.]+ s  "
                                      "[0-9.]+ examples/s\n"));
  for (const std::string& text : texts) CHECK(text.find('\r') == text.npos);

  texts.clear();
  plan.audience.columns = 50;
  Train(plan);
  CHECK(texts[0].starts_with("\repoch 1/2 [##########]  1/1  "));
  CHECK(texts[0].size() == 1 + 49);
  CHECK(texts.back().starts_with("\r    "));
  CHECK(texts.back().ends_with("examples/s\n"));
}

TEST_CASE("a listener is told the rate and the time left") {
  Plan plan = Classifier("epochs=2, batch_size=10");
  std::vector<Report> reports;
  plan.audience.listener = New<Hearing>([&](const Report& report) {
    reports.push_back(report);
    return false;
  });
  Train(plan);
  CHECK(reports[0].step == 1);
  CHECK(reports[0].steps == 3);
  // Five steps of ten examples are left.
  CHECK(reports[0].remaining == Approx(50 / reports[0].rate));
  CHECK(reports.back().stage == Stage::kEpochEnd);
  CHECK(reports.back().remaining == 0);
}

TEST_CASE("the curves share a chart with their validation, skip a NaN, and keep names as text") {
  History history;
  for (const double value : Numbers{4, NAN, 2, 0}) {
    history.epochs.push_back({{"<b>&\x01", value}, {"val_<b>&\x01", 1}, {"flat", 1e308}});
  }
  const std::string svg = history.Svg();
  CHECK_THAT(svg, ContainsSubstring(">&#60;b&#62;&#38; </text>"));
  CHECK_THAT(svg, ContainsSubstring("d='M70.0 44.0M303.3 140.0L420.0 236.0'"));
  CHECK_THAT(svg, ContainsSubstring("d='M70.0 188.0L186.7 188.0"));
  CHECK_THAT(svg, ContainsSubstring("width='880' height='280'"));
  CHECK_THAT(svg, !ContainsSubstring("nan") && !ContainsSubstring("inf"));

  const History unwritable{{{{"a\xef\xbf\xbe\xef\xbf\xbfz", 1}}}};
  CHECK_THAT(unwritable.Svg(), ContainsSubstring(">a\xef\xbf\xbd\xef\xbf\xbdz<"));
}

}  // namespace
}  // namespace capstan::testing
