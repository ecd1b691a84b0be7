#pragma once

#include "nn/fit/steps/scorer.h"

namespace capstan::nn::fit {

// Settles which figure is meant and which way is better. `owner` is for errors.
Watch Resolved(Watch watch, const Scorer& scorer, bool validates, const char* owner);

// The best that a watched figure has been.
struct Record {
  void Visit(Archive& archive) { archive(best, best_epoch, waited); }

  // Returns whether this epoch is the best so far. `watch` must be resolved. A NaN never is.
  bool Note(const Watch& watch, const Figures& figures, int64_t epoch);
  bool IsOutOfPatience(const Watch& watch) const { return waited > 0 && waited >= watch.patience; }

  double best = 0;
  int64_t best_epoch = 0;  // 0 before there is one.
  int64_t waited = 0;      // The epochs since then.
};

}  // namespace capstan::nn::fit
