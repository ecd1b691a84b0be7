#include "nn/optimizers/optimizer.h"
#include "nn/settings.h"
#include "runtime/call.h"

namespace capstan::nn {

UpdateMethod Sgd(double momentum, bool nesterov) {
  RequireAtMostOne("momentum", momentum);
  if (momentum == 0) {
    return {.name = "SGD",
            .op = Prepare("ResourceApplyGradientDescent"),
            .scalars = [](const Tensor& rate, const Tensor&) { return Tensors{rate}; }};
  }
  return {.name = "SGD",
          .op = Prepare("ResourceApplyKerasMomentum", {{"use_nesterov", nesterov}}),
          .slots = {"momentum"},
          .scalars = [=](const Tensor& rate,
                         const Tensor&) { return Tensors{rate, ScalarLike(momentum, rate)}; },
          .scalars_after_gradient = 1};
}

UpdateMethod Adam(double beta1, double beta2, double epsilon, double weight_decay) {
  RequireBelowOne("beta1", beta1);
  RequireBelowOne("beta2", beta2);
  RequireNotNegative("epsilon", epsilon);
  RequireNotNegative("weight_decay", weight_decay);
  const auto scalars = [=](const Tensor& rate, const Tensor& step) {
    // 1 - beta2^t cancels most of its digits in the first steps, so the power must be exact.
    const Tensor exponent = Cast(step, DType::kFloat64) + 1;
    const auto power = [&](double beta) {
      return Cast(Call<"Pow">({ScalarLike(beta, exponent), exponent}), rate.dtype());
    };
    return Tensors{power(beta1),
                   power(beta2),
                   rate,
                   ScalarLike(beta1, rate),
                   ScalarLike(beta2, rate),
                   ScalarLike(epsilon, rate)};
  };
  return {.name = weight_decay > 0 ? "AdamW" : "Adam",
          .op = Prepare("ResourceApplyAdam"),
          .slots = {"m", "v"},
          .scalars = scalars,
          .needs_wide_floats = true,
          .weight_decay = weight_decay};
}

UpdateMethod RmsProp(double rho, double momentum, double epsilon, bool centered) {
  RequireAtMostOne("rho", rho);
  RequireAtMostOne("momentum", momentum);
  RequireNotNegative("epsilon", epsilon);
  std::vector<std::string> slots = {"mean_square", "momentum"};
  if (centered) slots.insert(slots.begin(), "mean");
  const auto scalars = [=](const Tensor& rate, const Tensor&) {
    return Tensors{rate, ScalarLike(rho, rate), ScalarLike(momentum, rate),
                   ScalarLike(epsilon, rate)};
  };
  return {.name = "RMSProp",
          .op = Prepare(centered ? "ResourceApplyCenteredRMSProp" : "ResourceApplyRMSProp"),
          .slots = std::move(slots),
          .scalars = scalars,
          .needs_wide_floats = true};
}

}  // namespace capstan::nn
