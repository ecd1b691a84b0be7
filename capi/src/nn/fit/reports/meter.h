#pragma once

#include <chrono>

#include "nn/fit/ranks.h"
#include "nn/fit/reports/report.h"

namespace capstan::nn::fit {

// Times a call, and tells its audience now and then. Only the leading rank tells anybody.
class Meter {
 public:
  Meter(const Audience& audience, const Ranks& ranks, int64_t epochs = 0);
  Meter(const Meter&) = delete;
  Meter& operator=(const Meter&) = delete;
  // Ends the line of a bar that a failure left behind.
  ~Meter();

  // Starts the steps of an epoch, of which `done` were taken before the run was resumed.
  void BeginEpoch(int64_t epoch, int64_t steps, int64_t done = 0);
  // Starts a pass that trains nothing: kEvaluating or kPredicting.
  void BeginPass(Stage stage, int64_t steps);
  // Counts a step of whichever was begun last. `figures` is asked only if somebody is to be told.
  void Advance(int64_t examples, const std::function<Figures()>& figures);

  Report Now(Stage stage, Figures figures) const;
  // Tells of kEpochEnd, or of the kEnd of a pass on its own.
  Report Finish(Stage stage, Figures figures);
  // A line for the console alone.
  void Say(const std::string& line);

 private:
  using Clock = std::chrono::steady_clock;

  struct Lap {
    // The seconds of a step, and the examples of a second. The first step, which may have been
    // traced, counts only until there is another. NaN before it.
    std::pair<double, double> Pace() const;

    int64_t steps = -1;
    int64_t first_step = 0;
    int64_t step = 0;
    int64_t examples = 0;
    int64_t first_examples = 0;
    Clock::time_point start = Clock::now();
    Clock::time_point after_first = start;
    Clock::time_point last = start;
  };

  void Draw(const Report& report);

  Audience audience_;
  const int64_t epochs_;
  int64_t epoch_ = 0;
  Stage stage_ = Stage::kTraining;
  Lap training_;
  Lap pass_;
  Clock::time_point next_report_ = {};
  Clock::time_point next_line_;
  size_t drawn_ = 0;  // The length of the bar that the terminal shows.
};

}  // namespace capstan::nn::fit
