#include "nn/fit/plan.h"

#include "formats/files/path.h"
#include "nn/catalog/bounds.h"

namespace capstan::nn::fit {
namespace {

constexpr char kWatchArguments[] = "higher_is_better: int >= 0 <= 1 = none";

Watch WatchOf(std::string monitor, const Arguments& args, bool waits) {
  Watch watch{std::move(monitor)};
  if (const auto higher = args.OptionalInt("higher_is_better"))
    watch.higher_is_better = *higher != 0;
  if (waits) {
    watch.min_delta = args.Float("min_delta");
    watch.patience = args.Int("patience");
  }
  return watch;
}

std::string FolderOf(std::string_view folder, const char* owner) {
  Check(!folder.empty(), "{}: the directory is empty", owner);
  return LocalPath(folder);
}

}  // namespace

Settings::Settings(std::string_view arguments) {
  const Description entry(
      "Fit(epochs: int >= 0 = 1, batch_size: int > 0 = none, steps_per_epoch: long > 0 = none,"
      " input_count: int > 0 = none, accumulation_steps: int > 0 = 1,"
      " validation_split: float >= 0 < 1 = 0, shuffle: bool = true, weigh_metrics: bool = false,"
      " bfloat16: bool = false, eager: bool = false, local: bool = false, sharded: bool = false)",
      "");
  const Arguments args(entry, arguments);
  epochs = args.Int("epochs");
  batch_size = args.OptionalInt("batch_size");
  steps_per_epoch = args.OptionalInt("steps_per_epoch");
  input_count = args.OptionalInt("input_count");
  accumulation_steps = args.Int("accumulation_steps");
  validation_split = args.Float("validation_split");
  shuffle = args.Bool("shuffle");
  weigh_metrics = args.Bool("weigh_metrics");
  bfloat16 = args.Bool("bfloat16");
  eager = args.Bool("eager");
  local = args.Bool("local");
  sharded = args.Bool("sharded");
}

EarlyStopping::EarlyStopping(std::string monitor, std::string_view arguments) {
  const Description entry(
      fmt::format("EarlyStopping({}, min_delta: float >= 0 = 0, patience: int >= 0 = 3,"
                  " restore_best: bool = true)",
                  kWatchArguments),
      "");
  const Arguments args(entry, arguments);
  watch = WatchOf(std::move(monitor), args, true);
  restore_best = args.Bool("restore_best");
}

Plateau::Plateau(std::string monitor, std::string_view arguments) {
  const Description entry(
      fmt::format("Plateau({}, min_delta: float >= 0 = 0.0001, patience: int >= 0 = 2,"
                  " factor: float > 0 < 1 = 0.1, min_rate: float >= 0 = 0, cooldown: int >= 0 = 0)",
                  kWatchArguments),
      "");
  const Arguments args(entry, arguments);
  watch = WatchOf(std::move(monitor), args, true);
  factor = args.Float("factor");
  min_rate = args.Float("min_rate");
  cooldown = args.Int("cooldown");
}

Checkpoints::Checkpoints(std::string_view folder, std::string monitor, std::string_view arguments)
    : directory(FolderOf(folder, "Checkpoints")) {
  const Description entry(
      fmt::format("Checkpoints({}, keep: int > 0 = 3, every_steps: long >= 0 = 0,"
                  " resume: bool = true)",
                  kWatchArguments),
      "");
  const Arguments args(entry, arguments);
  watch = WatchOf(std::move(monitor), args, false);
  keep = args.Int("keep");
  every_steps = args.Int("every_steps");
  resume = args.Bool("resume");
}

TensorBoard::TensorBoard(std::string_view folder, std::string_view arguments)
    : directory(FolderOf(folder, "TensorBoard")) {
  const Description entry("TensorBoard(every_steps: long >= 0 = 0, histograms: bool = false)", "");
  const Arguments args(entry, arguments);
  every_steps = args.Int("every_steps");
  histograms = args.Bool("histograms");
}

void Plan::Add(Objective objective) {
  RequireNotNegative("the weight of a loss", objective.weight);
  for (const double weight : objective.class_weights) RequireNotNegative("a class weight", weight);
  if (objective.name.empty()) objective.name = fmt::format("output_{}", objectives.size());
  objectives.push_back(std::move(objective));
}

Frame FrameFor(const Plan& plan, const Frame& callers) {
  if (callers.trace) {
    Fail(Code::kFailedPrecondition,
         "Fit, Evaluate and Predict trace their own steps, and cannot be called inside a trace");
  }
  Frame frame = callers.Eager();
  // The scope of an outer tape would hold on to the TensorArrays of every step.
  frame.resources = nullptr;
  frame.bfloat16_products |= plan.settings.bfloat16;
  return frame;
}

}  // namespace capstan::nn::fit
