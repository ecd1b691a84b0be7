#include "capstan/optimizer.h"

#include "abi/capstan/callback_handle.h"
#include "abi/capstan/nn/handles.h"
#include "abi/capstan/nn/training_arguments.h"
#include "abi/name_lists.h"

using namespace capstan;
using namespace capstan::abi;

Capstan_Optimizer* Capstan_NewOptimizer(const char* kind, const char* arguments,
                                        TF_Status* status) {
  return Guard(status, [&] {
    return new Capstan_Optimizer{
        nn::NewOptimizer(RequireText(kind, "kind"), TextOrEmpty(arguments))};
  });
}

Capstan_Optimizer* Capstan_NewHostOptimizer(const char* name, double learning_rate,
                                            TFE_TensorHandle* slots, Capstan_Callback* update,
                                            TF_Status* status) {
  return Guard(status, [&] {
    return new Capstan_Optimizer{nn::NewHostOptimizer(&Require(name, "name"), learning_rate,
                                                      RequireNames(slots, "slots"),
                                                      Require(update, "update").callback)};
  });
}

void Capstan_DeleteOptimizer(Capstan_Optimizer* optimizer) { delete optimizer; }

void Capstan_OptimizerApply(Capstan_Frame* frame, Capstan_Optimizer* optimizer,
                            TFE_TensorHandle** variables, TFE_TensorHandle** gradients,
                            TFE_TensorHandle** row_indices, int num_variables, TF_Status* status) {
  Guard(status, [&] {
    const Frame held = HeldFrame(frame);
    const FrameScope scope(held);
    HeldOptimizer(optimizer)->Apply(
        Held(RequireTensors(variables, num_variables, "variables")),
        BorrowAll(gradients, num_variables, "gradients"),
        BorrowAll(row_indices, row_indices != nullptr ? num_variables : 0, "row_indices"));
  });
}

double Capstan_OptimizerLearningRate(Capstan_Optimizer* optimizer, TF_Status* status) {
  return Guard(status, [&] { return HeldOptimizer(optimizer)->learning_rate(); });
}

void Capstan_OptimizerSetLearningRate(Capstan_Optimizer* optimizer, double learning_rate,
                                      TF_Status* status) {
  Guard(status, [&] { HeldOptimizer(optimizer)->set_learning_rate(learning_rate); });
}

double Capstan_OptimizerScheduledRate(Capstan_Optimizer* optimizer, TF_Status* status) {
  return Guard(status, [&] { return HeldOptimizer(optimizer)->ScheduledRate(); });
}

int64_t Capstan_OptimizerIterations(Capstan_Optimizer* optimizer, TF_Status* status) {
  return Guard(status, [&] { return HeldOptimizer(optimizer)->iterations(); });
}

void Capstan_OptimizerSetClipping(Capstan_Optimizer* optimizer, const char* kind, double limit,
                                  TF_Status* status) {
  Guard(status, [&] {
    HeldOptimizer(optimizer)->SetClipping(nn::ClippingNamed(RequireText(kind, "kind")), limit);
  });
}

void Capstan_OptimizerSetSchedule(Capstan_Optimizer* optimizer, const char* kind,
                                  const char* arguments, TF_Status* status) {
  Guard(status, [&] {
    HeldOptimizer(optimizer)->SetSchedule(RequireText(kind, "kind"), TextOrEmpty(arguments));
  });
}
