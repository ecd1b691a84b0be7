#include "nn/fit/reports/meter.h"

#include <algorithm>

#include "formats/files/path.h"

namespace capstan::nn::fit {
namespace {

constexpr std::chrono::milliseconds kBetweenReports{100};
constexpr std::chrono::seconds kBetweenLogLines{10};
constexpr int64_t kBarCells = 10;

double SecondsIn(std::chrono::steady_clock::duration duration) {
  return std::chrono::duration<double>(duration).count();
}

std::string DurationText(double seconds) {
  if (seconds < 9.95) return fmt::format("{:.1f} s", seconds);
  const int64_t whole = std::llround(seconds);
  if (whole < 60) return fmt::format("{} s", whole);
  if (whole < 3600) return fmt::format("{} min {} s", whole / 60, whole % 60);
  return fmt::format("{} h {} min", whole / 3600, whole / 60 % 60);
}

bool IsUnderWay(const Report& report) {
  return report.stage >= Stage::kTraining && report.stage <= Stage::kPredicting;
}

std::string TitleOf(const Report& report) {
  const std::string epoch = fmt::format("epoch {}/{}", report.epoch, report.epochs);
  if (report.stage == Stage::kPredicting) return "predicting";
  if (report.stage == Stage::kEvaluating) {
    return report.epochs > 0 ? epoch + " validating" : "evaluating";
  }
  return report.epochs > 0 ? epoch : "done";
}

std::string StepsText(const Report& report) {
  if (!IsUnderWay(report)) return "";
  return report.steps >= 0 ? fmt::format("  {}/{}", report.step, report.steps)
                           : fmt::format("  step {}", report.step);
}

std::string FiguresText(const Report& report) {
  std::string text;
  for (const auto& [name, value] : report.figures) {
    if (name == kRateFigure) continue;
    const bool is_plain = value == 0 || (std::abs(value) >= 1e-3 && std::abs(value) < 1e6);
    text += is_plain ? fmt::format("  {} {:.4f}", name, value)
                     : fmt::format("  {} {:.3e}", name, value);
  }
  return text;
}

std::string TimesText(const Report& report) {
  std::string text = IsUnderWay(report) ? "" : "  " + DurationText(report.elapsed);
  if (std::isfinite(report.rate)) {
    text += fmt::format("  {:.{}f} examples/s", report.rate, report.rate < 100 ? 1 : 0);
  }
  if (report.remaining > 0) text += fmt::format("  {} left", DurationText(report.remaining));
  return text;
}

}  // namespace

std::string ToString(const Report& report) {
  return TitleOf(report) + StepsText(report) + FiguresText(report) + TimesText(report);
}

std::pair<double, double> Meter::Lap::Pace() const {
  const bool has_more = step > first_step + 1;
  const double seconds = SecondsIn(last - (has_more ? after_first : start));
  if (seconds <= 0) return {NAN, NAN};
  return {seconds / static_cast<double>(has_more ? step - first_step - 1 : 1),
          static_cast<double>(has_more ? examples - first_examples : examples) / seconds};
}

Meter::Meter(const Audience& audience, const Ranks& ranks, int64_t epochs)
    : audience_(ranks.leads() ? audience : Audience()),
      epochs_(epochs),
      next_line_(Clock::now() + kBetweenLogLines) {
  // Under a launcher the output looks like a terminal wherever it goes.
  if (ranks.size() > 1) audience_.columns = 0;
}

Meter::~Meter() {
  if (drawn_ > 0) Attempt([&] { audience_.console("\n"); });
}

void Meter::BeginEpoch(int64_t epoch, int64_t steps, int64_t done) {
  epoch_ = epoch;
  stage_ = Stage::kTraining;
  // A dataset of unknown length is probably as long as it was last time.
  if (steps < 0 && training_.step > 0) steps = training_.step;
  training_ = {.steps = steps, .first_step = done, .step = done};
  next_report_ = {};
}

void Meter::BeginPass(Stage stage, int64_t steps) {
  stage_ = stage;
  if (steps < 0 && pass_.step > 0) steps = pass_.step;
  pass_ = {.steps = steps};
}

void Meter::Advance(int64_t examples, const std::function<Figures()>& figures) {
  Lap& lap = stage_ == Stage::kTraining ? training_ : pass_;
  if (++lap.step > lap.steps) lap.steps = -1;
  lap.examples += examples;
  lap.last = Clock::now();
  if (lap.step == lap.first_step + 1) {
    lap.after_first = lap.last;
    lap.first_examples = examples;
  }
  const bool draws = audience_.console && audience_.columns > 0;
  const bool logs = audience_.console && !draws && lap.last >= next_line_;
  const bool reports = (draws || audience_.listener) && lap.last >= next_report_;
  if (!logs && !reports) return;

  const Report report = Now(stage_, figures());
  if (logs) Say(ToString(report));
  if (!reports) return;
  if (draws) Draw(report);
  if (audience_.listener) audience_.listener->Hear(report);
  next_report_ = Clock::now() + kBetweenReports;
}

Report Meter::Now(Stage stage, Figures figures) const {
  const bool is_pass = epochs_ == 0 || stage == Stage::kEvaluating;
  const Lap& lap = is_pass ? pass_ : training_;
  Report report{stage, epoch_, epochs_, lap.step, lap.steps};
  report.figures = std::move(figures);
  report.elapsed = SecondsIn(Clock::now() - lap.start);
  report.rate = lap.Pace().second;

  const auto seconds_for = [](const Lap& any, int64_t steps) {
    return any.steps >= 0 ? any.Pace().first * static_cast<double>(steps) : NAN;
  };
  const double validation = pass_.step > 0 ? seconds_for(pass_, pass_.steps) : 0;
  report.remaining = stage >= Stage::kEpochEnd ? 0 : seconds_for(lap, lap.steps - lap.step);
  if (stage == Stage::kTraining) report.remaining += validation;
  if (epoch_ < epochs_ && stage != Stage::kEnd) {
    report.remaining += static_cast<double>(epochs_ - epoch_) *
                        (seconds_for(training_, training_.steps) + validation);
  }
  return report;
}

Report Meter::Finish(Stage stage, Figures figures) {
  for (Lap* lap : {&training_, &pass_}) lap->steps = lap->step;
  Report report = Now(stage, std::move(figures));
  Say(ToString(report));
  if (audience_.listener) audience_.listener->Hear(report);
  return report;
}

void Meter::Say(const std::string& line) {
  if (!audience_.console) return;
  // Spaces, since not every console of Windows knows the escape code that clears a line.
  const size_t drawn = std::exchange(drawn_, 0);
  audience_.console((drawn > 0 ? "\r" + std::string(drawn, ' ') + "\r" : "") + line + "\n");
  next_line_ = Clock::now() + kBetweenLogLines;
}

void Meter::Draw(const Report& report) {
  std::string line = TitleOf(report);
  if (report.steps > 0) {
    const int64_t filled = kBarCells * report.step / report.steps;
    line += " [" + std::string(filled, '#') + std::string(kBarCells - filled, '-') + "]";
  }
  line += StepsText(report) + TimesText(report);
  // A line that wraps cannot be drawn over, so it gets only the figures that fit.
  const auto room = static_cast<size_t>(audience_.columns - 1);
  line.resize(std::min(line.size(), room));
  for (const Figure& figure : report.figures) {
    const std::string text = FiguresText({.figures = {figure}});
    if (line.size() + text.size() > room) break;
    line += text;
  }
  line.resize(std::max(line.size(), drawn_), ' ');
  audience_.console("\r" + line);
  drawn_ = line.size();
}

}  // namespace capstan::nn::fit
