/* Optimizers, with Keras's formulas. They work eagerly and inside a trace. docs/layers.md lists
 * them and their schedules. */
#ifndef CAPSTAN_OPTIMIZER_H_
#define CAPSTAN_OPTIMIZER_H_

#include "capstan/callback.h"

#ifdef __cplusplus
extern "C" {
#endif

/* An update rule with its state: a step count, a learning rate, and slots for each variable, which
 * last as long as that variable. */
typedef struct Capstan_Optimizer Capstan_Optimizer;

/* As in ("Adam", "learning_rate=0.01"); see Capstan_NewLayer for the arguments. */
TF_CAPI_EXPORT Capstan_Optimizer* Capstan_NewOptimizer(const char* kind, const char* arguments,
                                                       TF_Status* status);
/* A rule of your own. Each variable has a slot for each name in the string vector `slots`. They
 * start as zeros of its type. For each variable, `update` gets its path or name, the rate in its
 * dtype, the int64 number of earlier steps, its clipped and dense gradient, its value, and each
 * slot's value. It assigns nothing, and returns the new values of the variable and then of each
 * slot. */
TF_CAPI_EXPORT Capstan_Optimizer* Capstan_NewHostOptimizer(const char* name, double learning_rate,
                                                           TFE_TensorHandle* slots,
                                                           Capstan_Callback* update,
                                                           TF_Status* status);
TF_CAPI_EXPORT void Capstan_DeleteOptimizer(Capstan_Optimizer* optimizer);

/* One step, which no tape records. `gradients` and `row_indices` are as Capstan_TapeGradients gives
 * them, and `row_indices` may be NULL. A variable whose gradient is NULL is skipped; it is an error
 * if all are, or if a variable is listed twice. Sparse rows give the result of their dense form,
 * but for LazyAdam. It, Adagrad and SGD without momentum touch only those rows. A step is whole or
 * changes nothing; a gradient that is NaN or infinite is an error that names its variable. */
TF_CAPI_EXPORT void Capstan_OptimizerApply(Capstan_Frame* frame, Capstan_Optimizer* optimizer,
                                           TFE_TensorHandle** variables,
                                           TFE_TensorHandle** gradients,
                                           TFE_TensorHandle** row_indices, int num_variables,
                                           TF_Status* status);

/* The rate before any schedule. It is a variable, so functions already traced see a change. */
TF_CAPI_EXPORT double Capstan_OptimizerLearningRate(Capstan_Optimizer* optimizer,
                                                    TF_Status* status);
TF_CAPI_EXPORT void Capstan_OptimizerSetLearningRate(Capstan_Optimizer* optimizer,
                                                     double learning_rate, TF_Status* status);
/* The rate that the next step will use, and the number of steps taken. */
TF_CAPI_EXPORT double Capstan_OptimizerScheduledRate(Capstan_Optimizer* optimizer,
                                                     TF_Status* status);
TF_CAPI_EXPORT int64_t Capstan_OptimizerIterations(Capstan_Optimizer* optimizer, TF_Status* status);

/* `kind` is "none"; "value", for each element; "norm", for the Euclidean norm of each gradient; or
 * "global_norm", for that of all of a step's gradients together. Traced functions follow. */
TF_CAPI_EXPORT void Capstan_OptimizerSetClipping(Capstan_Optimizer* optimizer, const char* kind,
                                                 double limit, TF_Status* status);
/* A factor on the learning rate that depends on the step, counted from 0, as in ("Cosine",
 * "decay_steps=1000"). It replaces the earlier one. Traced functions follow. */
TF_CAPI_EXPORT void Capstan_OptimizerSetSchedule(Capstan_Optimizer* optimizer, const char* kind,
                                                 const char* arguments, TF_Status* status);

#ifdef __cplusplus
}
#endif

#endif /* CAPSTAN_OPTIMIZER_H_ */
