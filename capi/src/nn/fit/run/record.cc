#include "nn/fit/run/record.h"

namespace capstan::nn::fit {

Watch Resolved(Watch watch, const Scorer& scorer, bool validates, const char* owner) {
  const std::string prefix = validates ? kValidationPrefix : "";
  if (watch.monitor.empty()) watch.monitor = prefix + "loss";
  std::string names;
  for (const auto& [name, value] : scorer.figures()) {
    names += (names.empty() ? "" : ", ") + name;
    if (validates) names += fmt::format(", {}{}", prefix, name);
    if (watch.monitor != name && watch.monitor != prefix + name) continue;
    if (!watch.higher_is_better) watch.higher_is_better = scorer.IsHigherBetter(name);
    Check(watch.higher_is_better.has_value(), "{} must be told whether a higher '{}' is better",
          owner, watch.monitor);
    return watch;
  }
  Fail(Code::kInvalidArgument, "{} is to monitor '{}', but the figures are {}", owner,
       watch.monitor, names);
}

bool Record::Note(const Watch& watch, const Figures& figures, int64_t epoch) {
  const double value = ValueOf(figures, watch.monitor);
  const double gain = *watch.higher_is_better ? value - best : best - value;
  const bool is_best = best_epoch == 0 ? !std::isnan(value) : gain > watch.min_delta;
  if (is_best) {
    *this = {value, epoch};
  } else {
    ++waited;
  }
  return is_best;
}

}  // namespace capstan::nn::fit
