#include <algorithm>
#include <csignal>
#include <cstdlib>

#include "autodiff/tape.h"
#include "distributed/job.h"
#include "formats/files/file.h"
#include "formats/tensorflow/checkpoint/checkpoint.h"
#include "formats/tensorflow/summary/summary.h"
#include "formats/tensorflow/summary/summary_writer.h"
#include "nn/batches.h"
#include "nn/distributed.h"
#include "nn/losses.h"
#include "nn/metrics/metric.h"
#include "ops/random/streams.h"
#include "runtime/call.h"
#include "runtime/variable.h"
#include "support/catch.h"
#include "support/programs.h"
#include "support/tensors.h"

namespace capstan::testing {
namespace {

using distributed::Rank;
using distributed::Size;
using nn::DistributedSteps;
using nn::NewOptimizer;

constexpr int kBatch = 128;

// A classifier with a sparse table, a matrix too large for a bucket, and small weights.
struct Learner {
  explicit Learner(uint64_t seed) {
    for (const Shape& shape : {Shape{500, 300}, Shape{300, 256}, Shape{256}, Shape{256, 4}}) {
      variables.push_back(NewVariable(Random(shape, ++seed, DType::kFloat64, -0.1, 0.1)));
    }
    optimizer->SetClipping(nn::Clipping::kGlobalNorm, 0.05);
  }

  Tensors Step(const Tensors& batch) {
    const auto tape = New<Tape>();
    Tensor loss;
    {
      const Frame frame = tape->Start(CurrentFrame());
      const FrameScope scope(frame);
      const Tensor x =
          Call<"ResourceGather">({variables[0], batch[0]}, {{"dtype", DType::kFloat64}});
      const Tensor hidden =
          Call<"Tanh">({Call<"MatMul">({x, Read(variables[1])}) + Read(variables[2])});
      loss = nn::Loss("SparseCategoricalCrossEntropy", "", batch[1],
                      Call<"MatMul">({hidden, Read(variables[3])}));
    }
    Tensors values;
    Tensors rows;
    for (const Gradient& each :
         tape->Differentiate({.targets = {&loss, 1}, .sources = variables})) {
      values.push_back(each.values());
      rows.push_back(each.indices());
    }
    optimizer->Apply(variables, values, rows);
    return {};
  }

  Tensors variables;
  Ref<nn::Optimizer> optimizer = NewOptimizer("Adam", "learning_rate=0.01");
};

Tensors BatchFor(int64_t step, bool sharded) {
  Tensors batch;
  for (const int limit : {500, 4}) {
    const Tensor all =
        Cast(Random({kBatch}, step + limit, DType::kFloat64, 0, limit), DType::kInt32);
    batch.push_back(sharded ? Call<"GatherV2">({all, nn::ShardIndices(kBatch, false), Int(0)})
                            : all);
  }
  return batch;
}

void CheckFollowsOneRank(const Learner& learner, int steps) {
  Learner alone(0);
  for (int step = 0; step < steps; ++step) alone.Step(BatchFor(step, false));
  CHECK(learner.optimizer->iterations() == steps);
  for (size_t i = 0; i < alone.variables.size(); ++i) {
    const Tensor got = Read(learner.variables[i]);
    CHECK(Difference(got, Read(alone.variables[i])) < 1e-11);
    CHECK(Difference(got, Read(Learner(0).variables[i])) > 1e-3);
    CHECK(Difference(got, Call<"CapstanBroadcast">({got})) == 0);
  }
}

std::string ScratchDirectory() {
  const char* directory = std::getenv("CAPSTAN_TEST_DIRECTORY");
  return directory != nullptr ? directory : throw std::runtime_error("no directory was given");
}

}  // namespace

TEST_CASE("ranks that share batches of 128 follow one rank, eagerly and traced", "[all]") {
  for (const bool traced : {false, true}) {
    Learner learner(uint64_t{10} * Rank());
    DistributedSteps::Wrap(*learner.optimizer, learner.variables);
    Program step = [&](const Tensors& batch) { return learner.Step(batch); };
    if (traced) step = Traced(step);
    for (int i = 0; i < 5; ++i) step(BatchFor(i, true));
    CheckFollowsOneRank(learner, 5);
  }
}

TEST_CASE("a lazy step leaves unused rows alone, however many the ranks use", "[all]") {
  const auto adam = NewOptimizer("LazyAdam", "learning_rate=1, epsilon=0");
  const Tensors table = {NewVariable(Make({2}, {0, 0}))};
  DistributedSteps::Wrap(*adam, table);
  for (const int row : {0, 1})
    adam->Apply(table, Tensors{Make({2}, {1, 1})}, Tensors{Ints({row, row})});
  CHECK(Values(Read(table[0]))[0] == Approx(-1).epsilon(1e-4));
}

TEST_CASE("a metric joins the ranks' examples, though one rank has none", "[all]") {
  const Tensor labels = Ints({0, 1, 2, 1, 0, 2, 2});
  const Tensor logits = Random({7, 3}, 1);
  for (const char* kind : {"Accuracy", "F1", "Auc", "ConfusionMatrix"}) {
    const auto whole = nn::NewMetric(kind);
    const auto part = whole->Fresh();
    for (const auto& [rank, chosen] : {std::pair(0, Ints({1, 1, 0, 0, 0, 0, 0})),
                                       std::pair(Size() - 1, Ints({0, 0, 1, 1, 1, 1, 1}))}) {
      whole->Update(labels, logits, chosen);
      if (Rank() == rank) part->Update(labels, logits, chosen);
      CHECK(Difference(part->ResultOverRanks(), whole->Result()) == 0);
    }
  }
}

TEST_CASE("gradients may be absent, sparse or dense on different ranks", "[.ranks]") {
  REQUIRE(Size() == 2);
  const bool first = Rank() == 0;
  for (const bool traced : {false, true}) {
    auto sgd = NewOptimizer("Sgd", "learning_rate=1");
    Tensors variables;
    for (int i = 0; i < 5; ++i) variables.push_back(NewVariable(Make({3}, {0, 0, 0})));
    variables.push_back(NewVariable(Make(0, DType::kFloat16)));
    DistributedSteps::Wrap(*sgd, variables);
    const Tensor dense = Make({3}, {2, 4, 6});
    const Tensor row = Make({1}, {8});
    const Tensor half = Make(60000, DType::kFloat16);
    Program step = [&](const Tensors&) {
      if (first) {
        sgd->Apply(variables, Tensors{dense, {}, row, row, {}, half},
                   Tensors{{}, {}, Ints({1}), Ints({1}), {}, {}});
      } else {
        sgd->Apply(variables, Tensors{{}, row, dense, row, {}, half},
                   Tensors{{}, Ints({2}), {}, Ints({1}, DType::kInt64), {}, {}});
      }
      return Tensors();
    };
    if (traced) step = Traced(step);
    step({});
    const std::vector<Numbers> wanted = {{-1, -2, -3}, {0, 0, -4}, {-1, -6, -3},
                                         {0, -8, 0},   {0, 0, 0},  {-60000}};
    for (size_t i = 0; i < wanted.size(); ++i) CHECK(Values(Read(variables[i])) == wanted[i]);
    if (!traced) continue;
    sgd = nullptr;
    step({});
    CHECK(Values(Read(variables[0])) == Numbers{-2, -4, -6});
  }
}

TEST_CASE("a variable that no rank has a gradient for does not decay", "[all]") {
  const auto adamw = NewOptimizer("AdamW", "learning_rate=1, weight_decay=0.5");
  const Tensors variables = {NewVariable(Make(1)), NewVariable(Make(1))};
  DistributedSteps::Wrap(*adamw, variables);
  Traced([&](const Tensors&) {
    adamw->Apply(variables, Tensors{Rank() == 0 ? Make(0) : Tensor(), Tensor()});
    return Tensors();
  })({});
  CHECK(Value(Read(variables[0])) == 0.5);
  CHECK(Value(Read(variables[1])) == 1);
}

TEST_CASE("an optimizer refuses what would let the ranks drift apart", "[all]") {
  const auto sgd = NewOptimizer("Sgd", "learning_rate=1");
  const Tensors listed = {NewVariable(Make(1))};
  CHECK_THROWS_WITH(DistributedSteps::Wrap(*sgd, {}), ContainsSubstring("is the model built"));
  DistributedSteps::Wrap(*sgd, listed);
  CHECK_THROWS_WITH(sgd->Apply(Tensors{NewVariable(Make(1))}, Tensors{Make(1)}),
                    ContainsSubstring("variable 0 was not listed"));
  CHECK_THROWS_WITH(sgd->Apply(listed, Tensors{Rank() == 0 ? Random({2}, 1) : Make(1)}),
                    ContainsSubstring("its gradient is float32[2]"));
  CHECK(Value(Read(listed[0])) == 1);

  const auto early = NewOptimizer("Sgd", "learning_rate=1");
  Traced([&](const Tensors& gradients) {
    early->Apply(listed, gradients);
    return Tensors();
  })({Make(1)});
  CHECK_THROWS_WITH(DistributedSteps::Wrap(*early, listed), ContainsSubstring("already traced"));
}

TEST_CASE("ranks may list variables in any order, but not different ones", "[.ranks]") {
  const auto sgd = NewOptimizer("Sgd", "learning_rate=1");
  const Tensor a = NewVariable(Make(0));
  const Tensor b = NewVariable(Make(0));
  DistributedSteps::Wrap(*sgd, Tensors{a, b});
  if (Rank() == 0) {
    sgd->Apply(Tensors{a, b}, Tensors{Make(2), Make(10)});
  } else {
    sgd->Apply(Tensors{b, a}, Tensors{Make(10), Make(2)});
  }
  CHECK_THROWS_WITH(
      sgd->Apply(Tensors{Rank() == 0 ? a : b}, Tensors{Make(1)}),
      ContainsSubstring("distributed variable 0") && ContainsSubstring("distributed variable 1"));
  CHECK_THROWS_WITH(sgd->Apply(Tensors{a, Rank() == 0 ? a : b}, Tensors{Make(1), Make(1)}),
                    ContainsSubstring("the same variable"));
  CHECK(Value(Read(a)) == -2);
  CHECK(Value(Read(b)) == -10);
}

TEST_CASE("optimizers whose settings differ between ranks are refused", "[.ranks]") {
  const Tensors variables = {NewVariable(Make(0))};
  const auto uneven = NewOptimizer("Sgd", Rank() == 0 ? "momentum=0.9" : "momentum=0.5");
  CHECK_THROWS_WITH(DistributedSteps::Wrap(*uneven, variables), ContainsSubstring("0.5"));
  const auto sgd = NewOptimizer("Sgd", "learning_rate=1");
  DistributedSteps::Wrap(*sgd, variables);
  sgd->set_learning_rate(1 + Rank());
  CHECK_THROWS_WITH(sgd->Apply(variables, Tensors{Make(1)}), ContainsSubstring("the rate is 2"));
  sgd->set_learning_rate(1);
  if (Rank() == 0) sgd->SetClipping(nn::Clipping::kValue, 0.1);
  CHECK_THROWS_WITH(sgd->Apply(variables, Tensors{Make(1)}), ContainsSubstring("clipping"));
}

TEST_CASE("models that differ are told where", "[.ranks]") {
  const auto sgd = NewOptimizer("Sgd", "learning_rate=1");
  const Tensors variables = {NewVariable(Make(1)), NewVariable(Random({Rank() + 2}, 1))};
  CHECK_THROWS_WITH(DistributedSteps::Wrap(*sgd, variables),
                    ContainsSubstring("(variable 1 is float32[2]), but rank 1") &&
                        ContainsSubstring("(variable 1 is float32[3])"));
}

TEST_CASE("shuffled shards are equal in length and share no example", "[all]") {
  SetRandomSeed(Rank());
  const Tensor share = nn::ShardIndices(101, true);
  const Tensor all = Call<"CapstanAllGather">({share});
  CHECK(share.size() == 101 / Size());
  CHECK(Call<"Unique">({all}).size() == share.size() * Size());
  CHECK(Values(share) != Values(nn::ShardIndices(101, false)));
}

TEST_CASE("sharded batches in order hold each example once, and are as many on each rank",
          "[all]") {
  for (const int examples : {1, 8, 9, 10}) {
    const nn::Batching batching(Tensors{Random({examples}, 1)}, 4, false, true);
    const Tensors pass = batching.Deal();
    Numbers seen = Values(Call<"CapstanAllGather">({pass[0]}));
    std::ranges::sort(seen);
    CHECK(seen == Values(Call<"Range">({Int(0), Int(examples), Int(1)})));
    // A broadcast refuses shapes that differ between ranks.
    CHECK(Call<"CapstanBroadcast">({pass[1]}).size() == batching.num_batches());
    const Numbers ends = Values(pass[1]);
    CHECK(ends.back() == static_cast<double>(pass[0].size()));
    CHECK(std::ranges::adjacent_find(ends, std::greater_equal()) == ends.end());
  }
}

// tests/distributed/jobs.py runs this twice. The first time, rank 1 is killed after a checkpoint.
TEST_CASE("training resumes from the checkpoint that only rank 0 has", "[.resuming]") {
  constexpr int kKillSignal = 9;
  const std::string directory = JoinPath(ScratchDirectory(), std::to_string(Rank()));
  const std::string prefix = JoinPath(directory, "checkpoint");
  const auto writer = New<SummaryWriter>();
  writer->Open(directory, "");

  Learner learner(0);
  Tensors state = learner.optimizer->Counters();
  for (const Tensor& variable : learner.variables)
    state.append(learner.optimizer->SlotsOf(variable));
  state.append(learner.variables);
  std::vector<std::string> keys(state.size());
  for (size_t i = 0; i < keys.size(); ++i) keys[i] = std::to_string(i);
  if (Exists(prefix + ".index")) RestoreCheckpoint(prefix, keys, state);
  DistributedSteps::Wrap(*learner.optimizer, learner.variables);

  // Nobody set a seed, yet the ranks' streams differ and all follow from that of rank 0.
  const cpu::Philox own = RandomStreamPosition();
  const uint64_t place[] = {own.key, own.low, own.high - Rank()};
  const Dims all = Call<"CapstanAllGather">({Tensor::Copy(DType::kInt64, {3}, place)}).ToInts();
  CHECK(std::equal(all.begin(), all.begin() + 3, all.end() - 3));

  const int64_t start = learner.optimizer->iterations();
  for (int64_t step = start; step < 6; ++step) {
    learner.Step(BatchFor(step, true));
    WriteScalar(EmptyFrame(), {writer->NewHandle(), "step", Int(step), Int(step)});
    if (step == 2 && Rank() == 0) SaveCheckpoint(prefix, keys, state);
    if (step == 4 && start == 0 && Rank() == 1) std::raise(kKillSignal);
  }
  writer->Flush();
  writer->Close();
  CHECK(start == 3);
  CheckFollowsOneRank(learner, 6);
}

}  // namespace capstan::testing
