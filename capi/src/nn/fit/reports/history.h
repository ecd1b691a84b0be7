#pragma once

#include "nn/fit/reports/report.h"

namespace capstan::nn::fit {

struct History {
  // Each name that any epoch has, in order.
  std::vector<std::string> Names() const;
  // A drawing with a chart for each figure, which its validation twin shares.
  std::string Svg() const;

  std::vector<Figures> epochs;
  int64_t best_epoch = 0;  // From 1, or 0 if nothing was watched.
  bool stopped_early = false;
};

}  // namespace capstan::nn::fit
