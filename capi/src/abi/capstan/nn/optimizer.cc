#include "capstan/optimizer.h"

#include "abi/capstan/nn/optimizer_handle.h"
#include "abi/capstan/nn/training_arguments.h"

using namespace capstan;
using namespace capstan::abi;
using namespace capstan::nn;

Capstan_Optimizer* Capstan_NewSgd(double learning_rate, double momentum, unsigned char nesterov,
                                  TF_Status* status) {
  return Guard(status,
               [&] { return new Capstan_Optimizer(Sgd(momentum, nesterov != 0), learning_rate); });
}

Capstan_Optimizer* Capstan_NewAdam(double learning_rate, double beta1, double beta2, double epsilon,
                                   TF_Status* status) {
  return Capstan_NewAdamW(learning_rate, 0, beta1, beta2, epsilon, status);
}

Capstan_Optimizer* Capstan_NewAdamW(double learning_rate, double weight_decay, double beta1,
                                    double beta2, double epsilon, TF_Status* status) {
  return Guard(status, [&] {
    return new Capstan_Optimizer(Adam(beta1, beta2, epsilon, weight_decay), learning_rate);
  });
}

Capstan_Optimizer* Capstan_NewRmsProp(double learning_rate, double rho, double momentum,
                                      double epsilon, unsigned char centered, TF_Status* status) {
  return Guard(status, [&] {
    return new Capstan_Optimizer(RmsProp(rho, momentum, epsilon, centered != 0), learning_rate);
  });
}

void Capstan_DeleteOptimizer(Capstan_Optimizer* optimizer) { delete optimizer; }

void Capstan_OptimizerApply(Capstan_Frame* frame, Capstan_Optimizer* optimizer,
                            TFE_TensorHandle** variables, TFE_TensorHandle** gradients,
                            TFE_TensorHandle** row_indices, int num_variables, TF_Status* status) {
  Guard(status, [&] {
    const FrameScope scope(FrameOf(frame));
    Require(optimizer, "optimizer")
        .Apply(RequireTensors(variables, num_variables, "variables"),
               BorrowAll(gradients, num_variables, "gradients"),
               BorrowAll(row_indices, row_indices != nullptr ? num_variables : 0, "row_indices"));
  });
}

double Capstan_OptimizerLearningRate(Capstan_Optimizer* optimizer, TF_Status* status) {
  return Guard(status, [&] { return Require(optimizer, "optimizer").learning_rate(); });
}

void Capstan_OptimizerSetLearningRate(Capstan_Optimizer* optimizer, double learning_rate,
                                      TF_Status* status) {
  Guard(status, [&] { Require(optimizer, "optimizer").set_learning_rate(learning_rate); });
}

double Capstan_OptimizerScheduledRate(Capstan_Optimizer* optimizer, TF_Status* status) {
  return Guard(status, [&] { return Require(optimizer, "optimizer").ScheduledRate(); });
}

int64_t Capstan_OptimizerIterations(Capstan_Optimizer* optimizer, TF_Status* status) {
  return Guard(status, [&] { return Require(optimizer, "optimizer").iterations(); });
}

Capstan_TensorList* Capstan_OptimizerState(Capstan_Optimizer* optimizer,
                                           TFE_TensorHandle** variables, int num_variables,
                                           TF_Status* status) {
  return Guard(status, [&] {
    return new Capstan_TensorList{
        Require(optimizer, "optimizer")
            .State(RequireTensors(variables, num_variables, "variables"))};
  });
}

TF_Buffer* Capstan_OptimizerStateName(Capstan_Optimizer* optimizer, int index, TF_Status* status) {
  return Guard(status, [&] { return ToBuffer(Require(optimizer, "optimizer").StateName(index)); });
}

void Capstan_OptimizerSetClipping(Capstan_Optimizer* optimizer, Capstan_Clipping clipping,
                                  double limit, TF_Status* status) {
  Guard(status, [&] {
    Require(optimizer, "optimizer")
        .SetClipping(RequireEnum(clipping, Clipping::kGlobalNorm, "kind of clipping"), limit);
  });
}

void Capstan_OptimizerSetConstantSchedule(Capstan_Optimizer* optimizer, TF_Status* status) {
  Guard(status, [&] { Require(optimizer, "optimizer").SetSchedule(nullptr); });
}

void Capstan_OptimizerSetExponentialSchedule(Capstan_Optimizer* optimizer, int64_t decay_steps,
                                             double decay_rate, unsigned char staircase,
                                             TF_Status* status) {
  Guard(status, [&] {
    Require(optimizer, "optimizer")
        .SetSchedule(ExponentialSchedule(decay_steps, decay_rate, staircase != 0));
  });
}

void Capstan_OptimizerSetPiecewiseSchedule(Capstan_Optimizer* optimizer, const int64_t* boundaries,
                                           int num_boundaries, const double* factors,
                                           int num_factors, TF_Status* status) {
  Guard(status, [&] {
    const auto steps = RequireArray(boundaries, num_boundaries, "boundaries");
    const auto values = RequireArray(factors, num_factors, "factors");
    Require(optimizer, "optimizer")
        .SetSchedule(PiecewiseSchedule(Dims(steps.begin(), steps.end()),
                                       std::vector<double>(values.begin(), values.end())));
  });
}

void Capstan_OptimizerSetCosineSchedule(Capstan_Optimizer* optimizer, int64_t warmup_steps,
                                        int64_t decay_steps, double final_factor,
                                        TF_Status* status) {
  Guard(status, [&] {
    Require(optimizer, "optimizer")
        .SetSchedule(CosineSchedule(warmup_steps, decay_steps, final_factor));
  });
}
