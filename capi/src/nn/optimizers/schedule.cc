#include "nn/optimizers/schedule.h"

#include <algorithm>
#include <numbers>

#include "nn/settings.h"
#include "runtime/call.h"

namespace capstan::nn {

Schedule ExponentialSchedule(int64_t decay_steps, double decay_rate, bool staircase) {
  RequirePositive("decay_steps", decay_steps);
  RequireNotNegative("decay_rate", decay_rate);
  return [=](const Tensor& step) {
    const Tensor periods = Cast(step, DType::kFloat64) / static_cast<double>(decay_steps);
    return Call<"Pow">(
        {ScalarLike(decay_rate, periods), staircase ? Call<"Floor">({periods}) : periods});
  };
}

Schedule PiecewiseSchedule(const Dims& boundaries, const std::vector<double>& factors) {
  Check(factors.size() == boundaries.size() + 1, "{} boundaries need {} factors, got {}",
        boundaries.size(), boundaries.size() + 1, factors.size());
  Check(std::ranges::adjacent_find(boundaries, std::greater_equal()) == boundaries.end(),
        "the boundaries must increase, got {}", boundaries);
  for (const double factor : factors) RequireNotNegative("a factor", factor);
  return [=](const Tensor& step) {
    const Tensor passed = Call<"Greater">({step, Ints(boundaries, DType::kInt64)});
    const Shape shape = {static_cast<int64_t>(factors.size())};
    return Call<"GatherV2">({Literal(Tensor::Copy(DType::kFloat64, shape, factors.data())),
                             SumAll(Cast(passed, DType::kInt32)), Int(0)});
  };
}

Schedule CosineSchedule(int64_t warmup_steps, int64_t decay_steps, double final_factor) {
  RequireNotNegative("warmup_steps", warmup_steps);
  RequirePositive("decay_steps", decay_steps);
  RequireNotNegative("final_factor", final_factor);
  const auto warmup = static_cast<double>(warmup_steps);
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

}  // namespace capstan::nn
