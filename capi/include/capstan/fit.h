/* The loops that train, evaluate and predict. docs/fit.md explains their behaviour. */
#ifndef CAPSTAN_FIT_H_
#define CAPSTAN_FIT_H_

#include "capstan/dataset.h"
#include "capstan/layer.h"
#include "capstan/loss.h"
#include "capstan/metric.h"
#include "capstan/optimizer.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A model, its data, and what else one of the loops is to use. It keeps them all alive. Set it up
 * on one thread. Below, `arguments` is text as for Capstan_NewLayer, and is listed with its
 * defaults.
 */
typedef struct Capstan_Fit Capstan_Fit;

/* epochs=1, batch_size (32 if it is needed), steps_per_epoch, input_count, accumulation_steps=1,
 * validation_split=0, shuffle=true, weigh_metrics=false, bfloat16=false, eager=false, local=false,
 * sharded=false. */
TF_CAPI_EXPORT Capstan_Fit* Capstan_NewFit(Capstan_Layer* layer, const char* arguments,
                                           TF_Status* status);
TF_CAPI_EXPORT void Capstan_DeleteFit(Capstan_Fit* fit);

/* An element is the model's inputs, the labels of each objective, and then any weights: one tensor
 * for all objectives, or one for each. With weights it needs `input_count`. A dataset with no
 * batch operation is batched here, unless it runs the host's code and there is no `batch_size`. */
TF_CAPI_EXPORT void Capstan_FitSetDataset(Capstan_Fit* fit, unsigned char is_validation,
                                          Capstan_Dataset* dataset, TF_Status* status);
/* The same from tensors with an example in each row. */
TF_CAPI_EXPORT void Capstan_FitSetTensors(Capstan_Fit* fit, unsigned char is_validation,
                                          TFE_TensorHandle** inputs, int num_inputs,
                                          TFE_TensorHandle** labels, int num_labels,
                                          TFE_TensorHandle** weights, int num_weights,
                                          TF_Status* status);

/* What the model's next output is judged by. With several, `name`, which may be NULL, goes before
 * the names of its figures. After a loop, the metrics hold what its last pass counted. */
TF_CAPI_EXPORT void Capstan_FitAddObjective(Capstan_Fit* fit, const char* name,
                                            Capstan_LossObject* loss, double weight,
                                            Capstan_Metric** metrics, int num_metrics,
                                            const double* class_weights, int num_class_weights,
                                            TF_Status* status);

/* The next three watch the figure `monitor`: if NULL, "val_loss" or else "loss". Each also takes
 * higher_is_better=0 or 1, for a metric of your own. */

/* patience=3, min_delta=0, restore_best=true. */
TF_CAPI_EXPORT void Capstan_FitSetEarlyStopping(Capstan_Fit* fit, const char* monitor,
                                                const char* arguments, TF_Status* status);
/* Lowers the rate: patience=2, min_delta=0.0001, factor=0.1, min_rate=0, cooldown=0. */
TF_CAPI_EXPORT void Capstan_FitSetPlateau(Capstan_Fit* fit, const char* monitor,
                                          const char* arguments, TF_Status* status);
/* Saves after each epoch, and the best model as DIRECTORY/best, by default going by what early
 * stopping watches: keep=3, every_steps=0, resume=true. */
TF_CAPI_EXPORT void Capstan_FitSetCheckpoints(Capstan_Fit* fit, const char* directory,
                                              const char* monitor, const char* arguments,
                                              TF_Status* status);
/* `directory` must have a checkpoint; NULL stands for the one above, which need not. A checkpoint
 * of another setup is TF_FAILED_PRECONDITION, unless `allow_changes`. */
TF_CAPI_EXPORT void Capstan_FitSetResumption(Capstan_Fit* fit, const char* directory,
                                             unsigned char allow_changes, TF_Status* status);
/* The prefix of the newest whole checkpoint that a run left in a directory. Empty if it has none.
 */
TF_CAPI_EXPORT TF_Buffer* Capstan_LatestFitCheckpoint(const char* directory, TF_Status* status);

/* every_steps=0, histograms=false. */
TF_CAPI_EXPORT void Capstan_FitSetTensorBoard(Capstan_Fit* fit, const char* directory,
                                              const char* arguments, TF_Status* status);

/* A report is four tensors: float64 numbers, the names of figures, their float64 values, and all of
 * it as a line of text. The numbers are the stage, the epoch from 1, the epochs, the step, the
 * steps or -1, the examples a second, and the seconds that the epoch or pass has taken and that the
 * call has left. NaN is not known. The stages are 0 the beginning, 1 an epoch's beginning, 2
 * training, 3 evaluating, 4 predicting, 5 an epoch's end, and 6 the end.
 *
 * `hear` gets reports on every rank: of stages 0, 1, 5 and 6, and of each step if `hears_steps`. It
 * may return a bool, to stop the training. `save` returns a string for a checkpoint to keep, and
 * `restore` gets that back; both may be NULL. */
TF_CAPI_EXPORT void Capstan_FitAddCallback(Capstan_Fit* fit, Capstan_Callback* hear,
                                           unsigned char hears_steps, Capstan_Callback* save,
                                           Capstan_Callback* restore, TF_Status* status);
/* On rank 0, `hear` gets at most ten reports a second, and one as an epoch or a lone pass ends. */
TF_CAPI_EXPORT void Capstan_FitSetProgress(Capstan_Fit* fit, Capstan_Callback* hear,
                                           TF_Status* status);
/* On rank 0, `write` gets strings to print as they are: a bar for a terminal of that many columns,
 * or for 0 whole lines. */
TF_CAPI_EXPORT void Capstan_FitSetConsole(Capstan_Fit* fit, Capstan_Callback* write, int columns,
                                          TF_Status* status);

/* `cleanup` runs each time that the model's code has run, eagerly or to be traced, and what it made
 * is no longer needed. It is for a host that frees tensors in bulk. */
TF_CAPI_EXPORT void Capstan_FitSetCleanup(Capstan_Fit* fit, Capstan_Callback* cleanup,
                                          TF_Status* status);

/* The loops heed the frame's cancellation, and no tape records them. Unless it is `local`, every
 * rank must call the first two. */

/* Gives the history: the names of the figures, their float64 values [names, epochs], the int64 best
 * epoch from 1 or else 0, and a bool for whether it stopped early. */
TF_CAPI_EXPORT Capstan_TensorList* Capstan_FitTrain(Capstan_Frame* frame, Capstan_Fit* fit,
                                                    Capstan_Optimizer* optimizer,
                                                    TF_Status* status);
/* Gives the names of the figures, and their float64 values. */
TF_CAPI_EXPORT Capstan_TensorList* Capstan_FitEvaluate(Capstan_Frame* frame, Capstan_Fit* fit,
                                                       TF_Status* status);
/* Gives each output of the model, for all of the examples. */
TF_CAPI_EXPORT Capstan_TensorList* Capstan_FitPredict(Capstan_Frame* frame, Capstan_Fit* fit,
                                                      TF_Status* status);

/* Draws a history as an SVG document. `values` has each name's epochs in turn. */
TF_CAPI_EXPORT TF_Buffer* Capstan_HistorySvg(TFE_TensorHandle* names, const double* values,
                                             int num_values, TF_Status* status);

#ifdef __cplusplus
}
#endif

#endif /* CAPSTAN_FIT_H_ */
