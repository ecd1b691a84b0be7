#pragma once

#include "nn/checkpoint.h"
#include "nn/fit/reports/board.h"
#include "nn/fit/reports/history.h"
#include "nn/fit/run/record.h"
#include "nn/fit/steps/inference.h"
#include "nn/fit/steps/learner.h"

namespace capstan::nn::fit {

// See Capstan_FitTrain.
History Fit(const Plan& plan, const Frame& frame, const Ref<Optimizer>& optimizer);

// One call of Fit. run.cc has the loop, and resuming.cc what goes into checkpoints and comes back.
class Run {
 public:
  // `frame` must be current.
  Run(const Plan& plan, const Frame& frame, Ref<Optimizer> optimizer);

  History Train();

 private:
  // What the loop has done. It is the same on every rank.
  struct Course {
    void Visit(Archive& archive) {
      archive(seed, history, steps, steps_in_epoch, steps_in_pass, stopped, stopping, plateau,
              cooldown, saved_best);
    }
    int64_t epochs_done() const { return std::ssize(history); }

    uint64_t seed = 0;
    std::vector<Figures> history;
    int64_t steps = 0;
    int64_t steps_in_epoch = 0;
    int64_t steps_in_pass = 0;
    bool stopped = false;
    Record stopping;
    Record plateau;
    int64_t cooldown = 0;
    Record saved_best;
  };

  // What callbacks and a plateau may change: the rate, and which layers and variables are frozen.
  struct Tuning {
    void Visit(Archive& archive) { archive(rate, trainable); }

    double rate = 0;
    std::vector<uint8_t> trainable;
  };

  // All that a checkpoint keeps for one rank, besides variables.
  struct State;

  void Start();
  void Prepare();
  void JoinRanks();
  void TrainEpoch();
  bool AfterStep(int64_t examples);
  void EndEpoch();
  void HeedWatches(const Figures& figures);
  void Conclude();
  bool Tell(const Report& report);
  void ShareStatistics() const;

  std::vector<std::string> Setup() const;
  Tuning CurrentTuning() const;
  void SetTrainable(const Tuning& tuning) const;
  Checkpoint Variables() const;
  void Save();
  void SaveBest() const;
  // Returns whether there was a checkpoint.
  bool Resume();
  std::string DifferenceFrom(const State& saved, bool has_same_data) const;
  void RestoreVariables(const std::string& prefix);

  const Plan& plan_;
  const Frame& frame_;
  const Ref<Optimizer> optimizer_;
  const Ranks ranks_;
  const Sources sources_;
  Learner learner_;
  std::optional<Evaluator> evaluator_;
  std::optional<Feed> feed_;
  Meter meter_;
  std::optional<Board> board_;
  std::optional<Watch> stopping_watch_;
  std::optional<Watch> plateau_watch_;
  std::optional<Watch> saving_watch_;
  bool has_step_listener_ = false;

  Course course_;
  Tuning first_tuning_;
  // The leading rank's variables at the best epoch. They share memory until the variables change.
  struct Kept {
    NamedVariable owner;
    Tensor value;
  };
  std::vector<Kept> best_values_;
};

}  // namespace capstan::nn::fit
