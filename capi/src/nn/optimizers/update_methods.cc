#include <algorithm>
#include <limits>

#include "nn/optimizers/update_method.h"
#include "runtime/call.h"

namespace capstan::nn {
namespace {

UpdateMethod Sgd(const Arguments& args) {
  const double momentum = args.Float("momentum");
  if (momentum == 0) {
    return {.op = Prepare("ResourceApplyGradientDescent"),
            .scalars = [](const Tensor& rate, const Tensor&) { return Tensors{rate}; }};
  }
  return {.op = Prepare("ResourceApplyKerasMomentum", {{"use_nesterov", args.Bool("nesterov")}}),
          .slots = {"momentum"},
          .scalars = [=](const Tensor& rate,
                         const Tensor&) { return Tensors{rate, ScalarLike(momentum, rate)}; },
          .scalars_after_gradient = 1};
}

UpdateMethod Adam(const Arguments& args) {
  const double beta1 = args.Float("beta1");
  const double beta2 = args.Float("beta2");
  const double epsilon = args.Float("epsilon");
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
  return {.op = Prepare("ResourceApplyAdam"),
          .slots = {"m", "v"},
          .scalars = scalars,
          .squares_gradients = true};
}

UpdateMethod Adagrad(const Arguments& args) {
  // Epsilon belongs under the root, so it can be part of the sum from the start. A sum that float32
  // took for zero would make NaN of a zero gradient.
  const double start = std::max<double>(args.Float("initial_accumulator") + args.Float("epsilon"),
                                        std::numeric_limits<float>::min());
  return {.op = Prepare("ResourceApplyAdagrad"),
          .op_on_rows = Prepare("ResourceSparseApplyAdagrad"),
          .slots = {"accumulator"},
          .initial_slot_value = start,
          .scalars = [](const Tensor& rate, const Tensor&) { return Tensors{rate}; },
          .squares_gradients = true};
}

UpdateMethod RmsProp(const Arguments& args) {
  const bool centered = args.Bool("centered");
  std::vector<std::string> slots = {"mean_square", "momentum"};
  if (centered) slots.insert(slots.begin(), "mean");
  const auto scalars = [=](const Tensor& rate, const Tensor&) {
    return Tensors{rate, ScalarLike(args.Float("rho"), rate),
                   ScalarLike(args.Float("momentum"), rate),
                   ScalarLike(args.Float("epsilon"), rate)};
  };
  return {.op = Prepare(centered ? "ResourceApplyCenteredRMSProp" : "ResourceApplyRMSProp"),
          .slots = std::move(slots),
          .scalars = scalars,
          .squares_gradients = true};
}

}  // namespace

CAPSTAN_CATALOG_FAMILY(OptimizerEntry, optimizers, Optimizers) {
  optimizers
      .Add(
          "Sgd(learning_rate: float >= 0 = 0.01, momentum: float >= 0 <= 1 = 0,"
          " nesterov: bool = false)",
          "Gradient descent, for any floating-point or complex dtype. `momentum` is the share of "
          "the last step that carries over, in a slot of that name.")
      .Method(Sgd);

  optimizers
      .Add(
          "Adam(learning_rate: float >= 0 = 0.001, beta1: float >= 0 < 1 = 0.9,"
          " beta2: float >= 0 < 1 = 0.999, epsilon: float >= 0 = 1e-7)",
          "Adam, for any real floating-point dtype. The slots `m` and `v` are running means of the "
          "gradients and of their squares, which decay by `beta1` and `beta2`.")
      .Method(Adam);

  optimizers
      .Add(
          "AdamW(learning_rate: float >= 0 = 0.001, weight_decay: float >= 0 = 0.004,"
          " beta1: float >= 0 < 1 = 0.9, beta2: float >= 0 < 1 = 0.999,"
          " epsilon: float >= 0 = 1e-7)",
          "Adam, in which each step also takes `weight_decay` times the rate off every weight. "
          "Its slots are `m` and `v`.")
      .Method([](const Arguments& args) {
        UpdateMethod method = Adam(args);
        method.weight_decay = args.Float("weight_decay");
        return method;
      });

  optimizers
      .Add(
          "LazyAdam(learning_rate: float >= 0 = 0.001, beta1: float >= 0 < 1 = 0.9,"
          " beta2: float >= 0 < 1 = 0.999, epsilon: float >= 0 = 1e-7)",
          "Adam, in which a sparse gradient, such as an embedding's, moves only its own rows of "
          "the variable and of `m` and `v`, as in PyTorch's SparseAdam. So a step costs what its "
          "rows cost. A dense gradient gets Adam's step.")
      .Method([](const Arguments& args) {
        UpdateMethod method = Adam(args);
        method.op_on_rows = GetFusedOp("_ResourceSparseApplyAdam").without_attrs;
        return method;
      });

  optimizers
      .Add(
          "Adagrad(learning_rate: float >= 0 = 0.001, initial_accumulator: float >= 0 = 0.1,"
          " epsilon: float >= 0 = 1e-7)",
          "Divides each step by the root of the slot `accumulator`, which is the sum of "
          "`initial_accumulator`, `epsilon` and all squared gradients so far. A sparse gradient "
          "costs what its rows cost.")
      .Method(Adagrad);

  optimizers
      .Add(
          "RmsProp(learning_rate: float >= 0 = 0.001, rho: float >= 0 <= 1 = 0.9,"
          " momentum: float >= 0 <= 1 = 0, epsilon: float >= 0 = 1e-7, centered: bool = false)",
          "RMSProp, for any real floating-point dtype. The slot `mean_square` decays by `rho`, and "
          "another "
          "holds the `momentum`. If `centered`, it also keeps the `mean`, and divides by the "
          "gradients' deviation.")
      .Method(RmsProp);
}

}  // namespace capstan::nn
