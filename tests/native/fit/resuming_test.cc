#include "distributed/job.h"
#include "fit/plans.h"
#include "nn/fit/run/checkpoint_folder.h"
#include "nn/random.h"

namespace capstan::testing {
namespace {

// Unfreezes in its second epoch, and sets the rate from the process's random stream.
class Meddler final : public nn::fit::Listener {
 public:
  Meddler(Ref<nn::Layer> model, Ref<nn::Optimizer> optimizer, int steps_to_live)
      : model_(std::move(model)), optimizer_(std::move(optimizer)), steps_to_live_(steps_to_live) {}

  bool Hear(const Report& report) override {
    if (report.stage == Stage::kTraining && --steps_to_live_ == 0) Fail(Code::kAborted, "killed");
    if (report.stage == Stage::kBegin) epochs_.clear();
    if (report.stage != Stage::kEpochBegin) return false;
    epochs_ += '.';
    if (epochs_.size() == 2) model_->SetTrainable(true);
    const double factor = Value(nn::RandomUniform(DType::kFloat64, {}, 0.9, 1.1));
    optimizer_->set_learning_rate(optimizer_->learning_rate() * factor);
    return false;
  }
  bool hears_steps() const override { return true; }
  std::string SaveState() override { return epochs_; }
  void RestoreState(const std::string& state) override { epochs_ = state; }

 private:
  Ref<nn::Layer> model_;
  Ref<nn::Optimizer> optimizer_;
  int steps_to_live_;
  std::string epochs_;
};

// A run with every kind of state, as a new process would set it up.
struct Job {
  explicit Job(const std::string& directory, const std::string& more = "", int steps_to_live = -1,
               uint64_t seed = 5) {
    SetRandomSeed(seed);
    const auto seeded_noise = [](const Tensors& x) {
      const Attrs attrs = {{"dtype", DType::kFloat32}, {"seed", 1}, {"seed2", 2}};
      return Tensors{x[0] + Call<"RandomUniform">({ShapeOf(x[0])}, attrs)};
    };
    plan = {NewSequential({NewLayer("Dense", "units=6"), NewLayer("BatchNormalization", ""),
                           NewLayer("Dropout", "rate=0.3"), LayerOf(seeded_noise),
                           NewLayer("Dense", "units=3")}),
            Settings("epochs=4, batch_size=5, validation_split=0.25" + more)};
    plan.model->SetTrainable("0", false);
    plan.data.inputs = {Random({30, 4}, 1)};
    plan.data.labels = {Classes({30}, 2, 3)};
    plan.Add({"", NewLoss("SparseCategoricalCrossEntropy"), 1, {NewMetric("F1")}});
    plan.early_stopping.emplace("", "patience=9, min_delta=9");
    plan.plateau.emplace("", "patience=2, min_delta=9");
    plan.checkpoints.emplace(directory, "", "every_steps=2, keep=2");
    plan.callbacks = {New<Meddler>(plan.model, optimizer, steps_to_live)};
  }

  History Run() const { return nn::fit::Fit(plan, EmptyFrame(), optimizer); }
  // The weights, the history, and the whole of the last checkpoint.
  auto Outcome() const {
    const History history = Run();
    const auto last = nn::fit::LatestCheckpoint(plan.checkpoints->directory);
    return std::tuple(WeightsOf(plan), nn::fit::Packed(history.epochs),
                      last ? Contents(*last + ".data-00000-of-00001") : "");
  }

  Plan plan;
  Ref<nn::Optimizer> optimizer = NewOptimizer("Adam", "learning_rate=0.05");
};

std::vector<std::string> CheckpointsIn(const std::string& directory) {
  std::vector<std::string> names = NamesIn(directory);
  std::erase_if(names, [](const std::string& name) { return !name.ends_with(".index"); });
  std::ranges::sort(names);
  return names;
}

TEST_CASE("a run that is broken at any step resumes to the same bits", "[ranks]") {
  const std::string more = GENERATE("", ", accumulation_steps=2", ", steps_per_epoch=4");
  const TemporaryDirectory folder;
  const Job unbroken(folder / "whole", more);
  const auto wanted = unbroken.Outcome();
  for (int step = 1; step <= unbroken.optimizer->iterations(); ++step) {
    CAPTURE(more, step);
    const std::string directory = folder / std::to_string(step);
    // Only the last rank fails by itself.
    const bool dies = distributed::Rank() + 1 == distributed::Size();
    CHECK(CodeOf([&] { Job(directory, more, dies ? step : -1).Run(); }) == Code::kAborted);
    // Once there is a checkpoint, the new process's seed does not matter.
    CHECK((Job(directory, more, -1, step > 2 ? 99 : 5).Outcome() == wanted));
  }
}

TEST_CASE("padded sequences resume to the same bits, whichever lengths were traced before") {
  const TemporaryDirectory folder;
  const std::string more = GENERATE("", ", accumulation_steps=2");
  const auto job_in = [&](const std::string& name, int steps_to_live) {
    Job job(folder / name);
    Plan& plan = job.plan;
    plan.model = NewSequential({NewLayer("Embedding", "vocabulary_size=9, width=8, mask_zero=true"),
                                NewLayer("Lstm", "units=8"), NewLayer("Dense", "units=3")});
    const auto sentence = [](const Tensors& n) {
      const int64_t length = n[0].ToInt();
      return Tensors{Classes({length}, length, 8) + Int(1), Int(length % 3)};
    };
    const Tensors lengths = {Call<"Range">({Int(1), Int(42), Int(1)})};
    plan.data = {nn::Dataset::OfRows(lengths)
                     .Map(CallbackOf(sentence))
                     .Shuffle()
                     .PaddedBatch(2, false, {}, {})};
    plan.settings = Settings("epochs=2" + more);
    plan.callbacks = {New<Meddler>(plan.model, job.optimizer, steps_to_live)};
    return job;
  };
  const auto wanted = job_in("whole", -1).Outcome();
  CHECK(CodeOf([&] { job_in("parts", 15).Run(); }) == Code::kAborted);
  CHECK((job_in("parts", -1).Outcome() == wanted));
}

int file_calls_left = 0;

TEST_CASE("a run that dies at any file call resumes to the same bits") {
  const TemporaryDirectory folder;
  const auto short_job = [](const std::string& directory) {
    Job job(directory);
    job.plan.settings = Settings("epochs=2, batch_size=30");
    job.plan.checkpoints.emplace(directory, "", "keep=1");
    return job;
  };
  const auto wanted = short_job(folder / "whole").Outcome();
  int deaths = 0;
  for (int calls = 0;; calls += 3, ++deaths) {
    CAPTURE(calls);
    const std::string directory = folder / std::to_string(calls);
    file_calls_left = calls;
    // As after a kill, no later call does anything.
    os::SetFileHook([](os::FileCall) {
      return --file_calls_left < 0 ? std::make_error_code(std::errc::io_error) : std::error_code();
    });
    CodeOf([&] { short_job(directory).Run(); });
    os::SetFileHook(nullptr);
    if (file_calls_left >= 0) break;
    CHECK((short_job(directory).Outcome() == wanted));
    CHECK(Contents(directory + "/best.data-00000-of-00001") ==
          Contents(folder / "whole/best.data-00000-of-00001"));
  }
  CHECK(deaths > 30);
}

TEST_CASE("the last few and the best are kept, and more epochs go on from the last") {
  const TemporaryDirectory folder;
  const auto overshooting = [&](std::string_view settings) {
    Plan plan = Constant(settings, {4});
    plan.validation = Constant("", {3}).data;
    plan.checkpoints.emplace(folder.path(), "", "keep=2");
    return plan;
  };
  Train(overshooting("epochs=3"));
  Plan plan = overshooting("epochs=4");
  CHECK(CurveOf(Train(plan), "loss") == Numbers{16, 4, 1, 0.25});
  CHECK(CheckpointsIn(folder.path()) ==
        std::vector<std::string>{"best.index", "fit-000003.index", "fit-000004.index"});
  nn::Checkpoint best;
  best.Add("model", *plan.model);
  best.Restore(folder / "best");
  CHECK(WeightsOf(plan) == Numbers{3});

  SECTION("a damaged one is passed over, unless all are") {
    SetContents(folder / "fit-000004.data-00000-of-00001", "torn");
    CHECK(nn::fit::LatestCheckpoint(folder.path()) == folder / "fit-000003");
    SetContents(folder / "fit-000003.index", "torn");
    CHECK(CodeOf([&] { Train(plan); }) == Code::kDataLoss);
  }
  SECTION("without resuming, a new run replaces them") {
    plan = overshooting("epochs=1");
    plan.checkpoints->resume = false;
    CHECK(CurveOf(Train(plan), "loss") == Numbers{16});
    CHECK(CurveOf(Train(overshooting("epochs=2")), "loss") == Numbers{16, 4});
  }
  SECTION("a directory that is named must have one") {
    plan.resumption.directory = folder / "elsewhere";
    CHECK(CodeOf([&] { Train(plan); }) == Code::kNotFound);
  }
}

TEST_CASE("another setup is refused by name and changes nothing, unless changes are allowed") {
  const TemporaryDirectory folder;
  CodeOf([&] { Job(folder.path(), "", 8).Run(); });
  const std::vector<std::string> files = CheckpointsIn(folder.path());
  Job job(folder.path());
  Plan& plan = job.plan;
  const auto change = [&](const char* message, const std::function<void()>& body) {
    DYNAMIC_SECTION(message) {
      body();
      CHECK_THROWS_WITH(job.Run(),
                        ContainsSubstring("of another run") && ContainsSubstring(message));
      CHECK(job.optimizer->iterations() == 0);
      CHECK(CheckpointsIn(folder.path()) == files);
      plan.resumption.allow_changes = true;
      CHECK(job.Run().epochs.size() == 4);
      CHECK(job.optimizer->iterations() > 6);
    }
  };
  change("batches of size 6", [&] { plan.settings.batch_size = 6; });
  change("checksum", [&] { plan.data.labels = {Classes({30}, 3, 3)}; });
  change("learning rate 0.05", [&] { job.optimizer->set_learning_rate(0.01); });
  change("Cosine", [&] { job.optimizer->SetSchedule("Cosine", "decay_steps=9"); });
  change("2 accumulation", [&] { plan.settings.accumulation_steps = 2; });
  change("class weights [1,2,3]", [&] { plan.objectives[0].class_weights = {1, 2, 3}; });
  change("frozen", [&] { plan.model->SetTrainable("4", false); });
  change("1 callbacks", [&] { plan.callbacks.clear(); });
  change("l2 0.5", [&] { plan.model->SetRegularizer(nn::Regularizer{.l2 = 0.5}); });
}

TEST_CASE("a layer's arguments and a dataset's contents are part of the setup") {
  const TemporaryDirectory folder;
  const auto plan_of = [&](const char* dropout, const Numbers& labels) {
    Plan plan = Constant("", labels);
    plan.model = NewSequential({NewLayer("Dropout", dropout), plan.model});
    plan.data = {nn::Dataset::OfRows(Tensors{plan.data.inputs[0], plan.data.labels[0]}).Batch(2)};
    plan.checkpoints.emplace(folder.path(), "", "");
    return plan;
  };
  Train(plan_of("rate=0.5", {1, 2}));
  CHECK_THROWS_WITH(Train(plan_of("rate=0.25", {1, 2})), ContainsSubstring("Dropout(rate=0.25)"));
  CHECK_THROWS_WITH(Train(plan_of("rate=0.5", {1, 3})), ContainsSubstring("is not the same now"));
}

}  // namespace
}  // namespace capstan::testing
