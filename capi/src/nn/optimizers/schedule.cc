#include "nn/optimizers/schedule.h"

#include <algorithm>
#include <numbers>

#include "runtime/call.h"

namespace capstan::nn {
namespace {

Schedule Exponential(const Arguments& args) {
  const int64_t decay_steps = args.Int("decay_steps");
  const double decay_rate = args.Float("decay_rate");
  const bool staircase = args.Bool("staircase");
  return [=](const Tensor& step) {
    const Tensor periods = Cast(step, DType::kFloat64) / static_cast<double>(decay_steps);
    return Call<"Pow">(
        {ScalarLike(decay_rate, periods), staircase ? Call<"Floor">({periods}) : periods});
  };
}

Schedule Piecewise(const Arguments& args) {
  const Dims& boundaries = args.Ints("boundaries");
  const std::vector<double>& factors = args.Floats("factors");
  Check(factors.size() == boundaries.size() + 1, "{} boundaries need {} factors, got {}",
        boundaries.size(), boundaries.size() + 1, factors.size());
  Check(std::ranges::adjacent_find(boundaries, std::greater_equal()) == boundaries.end(),
        "the boundaries must increase, got {}", boundaries);
  return [=](const Tensor& step) {
    const Tensor passed = Call<"Greater">({step, Ints(boundaries, DType::kInt64)});
    const Shape shape = {static_cast<int64_t>(factors.size())};
    return Call<"GatherV2">({Literal(Tensor::Copy(DType::kFloat64, shape, factors.data())),
                             SumAll(Cast(passed, DType::kInt32)), Int(0)});
  };
}

Schedule Cosine(const Arguments& args) {
  const int64_t decay_steps = args.Int("decay_steps");
  const auto warmup = static_cast<double>(args.Int("warmup_steps"));
  const double final_factor = args.Float("final_factor");
  return [=](const Tensor& count) {
    const Tensor step = Cast(count, DType::kFloat64);
    const Tensor progress =
        Call<"Minimum">({(step - warmup) / static_cast<double>(decay_steps), ScalarLike(1, step)});
    const Tensor decayed =
        (Call<"Cos">({progress * std::numbers::pi}) + 1) * ((1 - final_factor) / 2) + final_factor;
    return warmup > 0
               ? Select(Call<"Less">({step, ScalarLike(warmup, step)}), step / warmup, decayed)
               : decayed;
  };
}

}  // namespace

CAPSTAN_CATALOG_FAMILY(ScheduleEntry, schedules, Schedules) {
  schedules.Add("Constant()", "Always 1, which is what an optimizer starts with.")
      .Make([](const Arguments&) { return Schedule(); });

  schedules
      .Add("Exponential(decay_steps: long > 0, decay_rate: float >= 0, staircase: bool = false)",
           "Falls by `decay_rate` over every `decay_steps`: smoothly, or in one jump if "
           "`staircase`.")
      .Make(Exponential);

  schedules
      .Add("Piecewise(boundaries: list(long), factors: list(float) >= 0)",
           "Each factor up to and including the step at its boundary, and one more for the steps "
           "after the last.")
      .Make(Piecewise);

  schedules
      .Add(
          "Cosine(decay_steps: long > 0, warmup_steps: long >= 0 = 0,"
          " final_factor: float >= 0 = 0)",
          "Rises in a line from 0 to 1 over `warmup_steps`, then falls along half a cosine to "
          "`final_factor` over `decay_steps` more.")
      .Make(Cosine);
}

}  // namespace capstan::nn
