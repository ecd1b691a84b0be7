#include "nn/fit/run/run.h"

#include <algorithm>

#include "formats/files/path.h"
#include "nn/distributed.h"

namespace capstan::nn::fit {

History Fit(const Plan& plan, const Frame& frame, const Ref<Optimizer>& optimizer) {
  const Frame own = FrameFor(plan, frame);
  const FrameScope scope(own);
  return Run(plan, own, optimizer).Train();
}

Run::Run(const Plan& plan, const Frame& frame, Ref<Optimizer> optimizer)
    : plan_(plan),
      frame_(frame),
      optimizer_(std::move(optimizer)),
      ranks_(plan.settings.local),
      sources_(SourcesForTraining(plan, ranks_)),
      learner_(plan, sources_.training, ranks_, *optimizer_),
      meter_(plan.audience, ranks_, plan.settings.epochs),
      has_step_listener_(std::ranges::any_of(
          plan.callbacks, [](const Ref<Listener>& each) { return each->hears_steps(); })) {
  if (sources_.validation) evaluator_.emplace(plan, *sources_.validation, ranks_);
  const auto resolved = [&](const Watch& watch, const char* owner) {
    return Resolved(watch, learner_.scorer(), evaluator_.has_value(), owner);
  };
  if (plan.early_stopping) stopping_watch_ = resolved(plan.early_stopping->watch, "EarlyStopping");
  if (plan.plateau) plateau_watch_ = resolved(plan.plateau->watch, "Plateau");
  if (plan.checkpoints) {
    const Watch& own = plan.checkpoints->watch;
    const bool follows = own.monitor.empty() && stopping_watch_;
    saving_watch_ = follows ? *stopping_watch_ : resolved(own, "Checkpoints");
  }
}

History Run::Train() {
  if (!Resume()) Start();
  // Now, so that a directory which cannot be written does not cost an epoch.
  ranks_.Together("opening the directories", [&] {
    if (!ranks_.leads()) return;
    if (plan_.checkpoints) MakeDirectories(plan_.checkpoints->directory);
    if (plan_.tensor_board) board_.emplace(*plan_.tensor_board);
  });
  while (!course_.stopped && course_.epochs_done() < plan_.settings.epochs) {
    TrainEpoch();
    EndEpoch();
  }
  Conclude();
  const Record& watched = stopping_watch_ ? course_.stopping : course_.saved_best;
  return {course_.history, watched.best_epoch,
          course_.stopped && course_.epochs_done() < plan_.settings.epochs};
}

void Run::Start() {
  course_.seed = DrawSeed(ranks_);
  feed_.emplace(sources_.training, ranks_, course_.seed);
  Prepare();
  course_.stopped = ranks_.Any("beginning", [&] { return Tell(meter_.Now(Stage::kBegin, {})); });
  JoinRanks();
}

// Builds the model. A rank with no batch takes zeros in the shapes of another's.
void Run::Prepare() {
  Tensors sample;
  const std::vector<Signature> all = ranks_.Share("reading the first batch", [&] {
    sample = feed_->Sample(frame_);
    if (!sample.empty()) learner_.scorer().ExamplesIn(sample);
    return SignatureOf(sample);
  });
  const auto first = std::ranges::find_if(all, [](const Signature& any) { return !any.empty(); });
  Check(first != all.end(), "there are no examples to train on");
  ranks_.Together("building the model", [&] {
    if (sample.empty()) {
      for (const TensorType& type : *first) sample.push_back(Tensor::Zeros(type.dtype, type.shape));
    }
    learner_.scorer().Build(sample);
    first_tuning_ = CurrentTuning();
  });
}

void Run::JoinRanks() {
  if (ranks_.size() > 1) DistributedSteps::Wrap(*optimizer_, plan_.model->Variables());
}

bool Run::Tell(const Report& report) {
  bool stops = false;
  for (const Ref<Listener>& listener : plan_.callbacks) {
    if (report.stage != Stage::kTraining || listener->hears_steps())
      stops |= listener->Hear(report);
  }
  return stops;
}

void Run::TrainEpoch() {
  const int64_t epoch = course_.epochs_done() + 1;
  const std::optional<int64_t>& limit = plan_.settings.steps_per_epoch;
  const int64_t length = feed_->length();
  meter_.BeginEpoch(
      epoch,
      limit.value_or(length < 0 ? -1 : CeilDivide(length, plan_.settings.accumulation_steps)),
      course_.steps_in_epoch);
  if (course_.steps_in_epoch == 0) {
    course_.stopped =
        ranks_.Any("beginning an epoch", [&] { return Tell(meter_.Now(Stage::kEpochBegin, {})); });
  }

  const int64_t every = plan_.checkpoints ? plan_.checkpoints->every_steps : 0;
  while (!course_.stopped && (!limit || course_.steps_in_epoch < *limit)) {
    std::optional<int64_t> examples;
    try {
      examples = learner_.Step(frame_, *feed_);
    } catch (Error& error) {
      error.Prefix(fmt::format("epoch {}, step {}", epoch, course_.steps_in_epoch + 1));
      throw;
    }
    if (!examples) {
      Check(std::exchange(course_.steps_in_pass, 0) > 0,
            "the data has no batches in epoch {}: can it be read only once?", epoch);
      feed_->BeginPass(feed_->pass() + 1);
      if (limit) continue;
      break;
    }
    ++course_.steps;
    ++course_.steps_in_epoch;
    ++course_.steps_in_pass;
    course_.stopped = ranks_.Any("ending a step", [&] { return AfterStep(*examples); });
    if (every > 0 && course_.steps % every == 0 && !course_.stopped) {
      ShareStatistics();
      Save();
    }
  }
}

bool Run::AfterStep(int64_t examples) {
  const Scorer& scorer = learner_.scorer();
  meter_.Advance(examples, [&] { return scorer.figures(); });
  if (board_ && board_->WantsStep(course_.steps))
    board_->WriteStep(course_.steps, scorer.figures());
  return has_step_listener_ && Tell(meter_.Now(Stage::kTraining, scorer.figures()));
}

// Each rank moves its own averages. Rank 0's are the ones that are validated and saved.
void Run::ShareStatistics() const {
  if (ranks_.size() == 1) return;
  Tensors statistics;
  for (const Tensor& variable : plan_.model->Variables()) {
    if (Variable::Of(variable).role() != Variable::Role::kWeight) statistics.push_back(variable);
  }
  BroadcastVariables(statistics, 0);
}

void Run::EndEpoch() {
  // An epoch that a callback stopped before its first step did not happen.
  if (std::exchange(course_.steps_in_epoch, 0) == 0) return;
  ShareStatistics();
  Figures figures = learner_.scorer().Conclude(ranks_);
  if (evaluator_) {
    try {
      for (const auto& [name, value] : evaluator_->Run(frame_, course_.seed, meter_)) {
        figures.push_back({kValidationPrefix + name, value});
      }
    } catch (Error& error) {
      error.Prefix(fmt::format("validating epoch {}", course_.epochs_done() + 1));
      throw;
    }
  }
  figures.push_back({kRateFigure, optimizer_->ScheduledRate()});
  course_.history.push_back(figures);

  course_.stopped = ranks_.Any("ending an epoch", [&] {
    const Report report = meter_.Finish(Stage::kEpochEnd, figures);
    if (board_) board_->WriteEpoch(course_.epochs_done(), figures, *plan_.model);
    HeedWatches(figures);
    return Tell(report) || course_.stopped;
  });
  if (plan_.checkpoints) Save();
}

void Run::HeedWatches(const Figures& figures) {
  const int64_t epoch = course_.epochs_done();
  if (saving_watch_ && course_.saved_best.Note(*saving_watch_, figures, epoch)) SaveBest();

  if (stopping_watch_) {
    const bool is_best = course_.stopping.Note(*stopping_watch_, figures, epoch);
    if (is_best && plan_.early_stopping->restore_best && ranks_.leads()) {
      best_values_.clear();
      for (const NamedVariable& each : plan_.model->NamedVariables()) {
        best_values_.push_back({each, Variable::Of(each.variable).Read()});
      }
    }
    course_.stopped |= course_.stopping.IsOutOfPatience(*stopping_watch_);
  }

  if (!plateau_watch_) return;
  course_.plateau.Note(*plateau_watch_, figures, epoch);
  if (course_.cooldown > 0) {
    --course_.cooldown;
    course_.plateau.waited = 0;
  }
  const double rate = optimizer_->learning_rate();
  if (!course_.plateau.IsOutOfPatience(*plateau_watch_) || rate <= plan_.plateau->min_rate) return;
  optimizer_->set_learning_rate(std::max(rate * plan_.plateau->factor, plan_.plateau->min_rate));
  course_.plateau.waited = 0;
  course_.cooldown = plan_.plateau->cooldown;
}

void Run::Conclude() {
  const int64_t best = course_.stopping.best_epoch;
  const bool restores = best > 0 && plan_.early_stopping && plan_.early_stopping->restore_best;
  if (restores) {
    for (const auto& [owner, value] : best_values_) Variable::Of(owner.variable).Assign(value);
    if (ranks_.size() > 1) BroadcastVariables(plan_.model->Variables(), 0);
  }
  ranks_.Together("ending", [&] {
    if (restores && best != course_.epochs_done()) {
      meter_.Say(fmt::format("restored the weights of epoch {}, whose {} was the best", best,
                             stopping_watch_->monitor));
    }
    Report report =
        meter_.Now(Stage::kEnd, course_.history.empty() ? Figures() : course_.history.back());
    report.epoch = course_.epochs_done();
    Tell(report);
  });
}

}  // namespace capstan::nn::fit
