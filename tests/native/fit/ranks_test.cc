#include "distributed/job.h"
#include "fit/plans.h"

// These hold for any number of ranks. tests/distributed runs them on two.

namespace capstan::testing {
namespace {

using distributed::Rank;
using distributed::Size;

TEST_CASE("ranks take the steps of one that has all of their batches", "[ranks]") {
  // With three examples, the second rank never has a batch.
  const int examples = GENERATE(23, 3);
  const auto plan_of = [&](const std::string& settings) {
    Plan plan = Classifier("epochs=3, " + settings, examples);
    plan.validation = Classifier("", 11).data;
    plan.objectives[0].metrics.push_back(NewMetric("F1"));
    plan.early_stopping.emplace("", "min_delta=0.05");
    return plan;
  };
  const Plan alone = plan_of(fmt::format("local=true, batch_size={}", 5 * Size()));
  const History wanted = Train(alone);
  const Plan together = plan_of("batch_size=5");
  const History got = Train(together);
  CHECK(Distance(WeightsOf(together), WeightsOf(alone)) < 1e-12);
  for (const std::string& name : wanted.Names()) {
    CHECK(Distance(CurveOf(got, name), CurveOf(wanted, name)) < 1e-12);
  }
  CHECK(ValueOf(nn::fit::Evaluate(together, EmptyFrame()), "f1") ==
        ValueOf(nn::fit::Evaluate(alone, EmptyFrame()), "f1"));
}

TEST_CASE("a rank with no batch still builds its model", "[ranks]") {
  const Plan plan = Constant("", {4});
  Train(plan);
  CHECK(WeightsOf(plan) == Numbers{2});
}

TEST_CASE("uneven shards hang nobody, and only the first rank writes and prints", "[ranks]") {
  const TemporaryDirectory folder;
  Plan plan = Constant("epochs=2, batch_size=1, sharded=true", Numbers(1 + 3 * Rank(), 4));
  plan.checkpoints.emplace(folder / "saved", "", "");
  plan.tensor_board.emplace(folder / "logs", "");
  std::string printed;
  plan.audience.console = [&](const std::string& text) { printed += text; };
  Train(plan);
  CHECK(WeightsOf(plan)[0] == 4 - std::ldexp(4, -2 * (3 * Size() - 2)));
  CHECK(NamesIn(folder.path()).size() == (Rank() == 0 ? 2 : 0));
  CHECK(printed.empty() == (Rank() != 0));

  if (Size() == 1) return;
  plan.settings.sharded = false;
  CHECK_THROWS_WITH(Train(plan), ContainsSubstring("they need the same"));
}

TEST_CASE("one rank's failure or wish to stop reaches them all", "[ranks]") {
  const bool is_last = Rank() + 1 == Size();
  Plan plan = Classifier("epochs=9, batch_size=2");
  plan.callbacks = {New<Hearing>(
      [&](const Report& report) { return is_last && report.epoch == 2 && report.step == 1; })};
  CHECK(Train(plan).epochs.size() == 2);

  const auto read = [&](const Tensors& batch) {
    if (is_last) Fail(Code::kDataLoss, "cat.png is damaged");
    return batch;
  };
  const Tensors rows = {plan.data.inputs[0], plan.data.labels[0]};
  const nn::fit::Data damaged = {nn::Dataset::OfRows(rows).Batch(2).Map(CallbackOf(read))};
  plan.validation = damaged;
  CHECK_THROWS_WITH(Train(plan), ContainsSubstring("cat.png is damaged"));
  plan.data = damaged;
  CHECK(CodeOf([&] { Train(plan); }) == Code::kDataLoss);
}

}  // namespace
}  // namespace capstan::testing
