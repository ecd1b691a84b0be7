#pragma once

#include <cmath>
#include <functional>
#include <string>
#include <vector>

#include "core/ref.h"

namespace capstan::nn::fit {

struct Figure {
  void Visit(auto& archive) { archive(name, value); }

  std::string name;
  double value = 0;
};
using Figures = std::vector<Figure>;

// What the names of the validation's figures start with.
inline constexpr char kValidationPrefix[] = "val_";
inline constexpr char kRateFigure[] = "learning_rate";

// NaN if there is none.
inline double ValueOf(const Figures& figures, std::string_view name) {
  for (const Figure& figure : figures) {
    if (figure.name == name) return figure.value;
  }
  return NAN;
}

// The values are those of capstan/fit.h.
enum class Stage : uint8_t {
  kBegin,
  kEpochBegin,
  kTraining,
  kEvaluating,
  kPredicting,
  kEpochEnd,
  kEnd,
};

// Where a call is. What is not known is -1, or NaN.
struct Report {
  Stage stage = Stage::kBegin;
  int64_t epoch = 0;  // From 1. It and `epochs` are 0 outside Fit.
  int64_t epochs = 0;
  int64_t step = 0;
  int64_t steps = -1;
  double rate = NAN;  // Examples a second.
  double elapsed = 0;
  double remaining = NAN;  // Seconds, for the whole call.
  Figures figures = {};
};

// One line with all of it.
std::string ToString(const Report& report);

// A callback of the user's.
class Listener : public Object {
 public:
  // Returns whether training is to stop.
  virtual bool Hear(const Report& report) = 0;
  virtual bool hears_steps() const { return false; }
  // What a checkpoint keeps for it.
  virtual std::string SaveState() { return ""; }
  virtual void RestoreState(const std::string& /*state*/) {}
};

// Who is told of progress. Either may be empty.
struct Audience {
  Ref<Listener> listener;
  std::function<void(const std::string&)> console;
  int columns = 0;  // Of the terminal that `console` writes to, or 0 for a log.
};

}  // namespace capstan::nn::fit
