#pragma once

#include <optional>
#include <string>
#include <vector>

#include "nn/datasets/dataset.h"
#include "nn/fit/reports/report.h"
#include "nn/losses.h"
#include "nn/metrics/metric.h"
#include "nn/tree/layer.h"

// What the user asks of Fit, Evaluate or Predict. capstan/fit.h explains each part. The
// constructors take the text of arguments, and check it.

namespace capstan::nn::fit {

struct Settings {
  explicit Settings(std::string_view arguments = "");

  int64_t epochs;
  std::optional<int64_t> batch_size;
  std::optional<int64_t> steps_per_epoch;
  std::optional<int64_t> input_count;
  int64_t accumulation_steps;
  double validation_split;
  bool shuffle;
  bool weigh_metrics;
  bool bfloat16;
  bool eager;
  bool local;
  bool sharded;
};

// A dataset, or else tensors with an example in each row.
struct Data {
  explicit operator bool() const { return dataset || !inputs.empty(); }

  std::optional<Dataset> dataset;
  Tensors inputs;
  Tensors labels;
  Tensors weights;
};

// What one output of the model is judged by.
struct Objective {
  std::string name;
  Ref<const LossObject> loss;
  double weight = 1;
  std::vector<Ref<Metric>> metrics = {};
  std::vector<double> class_weights = {};
};

// A figure of the history that should improve.
struct Watch {
  std::string monitor;  // Empty for the usual one.
  std::optional<bool> higher_is_better;
  double min_delta = 0;
  int64_t patience = 0;
};

struct EarlyStopping {
  EarlyStopping(std::string monitor, std::string_view arguments);

  Watch watch;
  bool restore_best;
};

struct Plateau {
  Plateau(std::string monitor, std::string_view arguments);

  Watch watch;
  double factor;
  double min_rate;
  int64_t cooldown;
};

struct Checkpoints {
  Checkpoints(std::string_view folder, std::string monitor, std::string_view arguments);

  std::string directory;
  Watch watch;
  int64_t keep;
  int64_t every_steps;
  bool resume;
};

struct TensorBoard {
  TensorBoard(std::string_view folder, std::string_view arguments);

  std::string directory;
  int64_t every_steps;
  bool histograms;
};

struct Resumption {
  std::string directory;  // Empty for that of the checkpoints.
  bool allow_changes = false;
};

struct Plan {
  // Checks it first.
  void Add(Objective objective);

  Ref<Layer> model;
  Settings settings = Settings();
  Data data = {};
  Data validation = {};
  std::vector<Objective> objectives = {};
  std::optional<EarlyStopping> early_stopping = {};
  std::optional<Plateau> plateau = {};
  std::optional<Checkpoints> checkpoints = {};
  Resumption resumption = {};
  std::optional<TensorBoard> tensor_board = {};
  std::vector<Ref<Listener>> callbacks = {};
  Audience audience = {};
  std::function<void()> cleanup = {};
};

// What a plan runs under: the caller's frame, without its tapes. Fails inside a trace.
Frame FrameFor(const Plan& plan, const Frame& callers);

}  // namespace capstan::nn::fit
