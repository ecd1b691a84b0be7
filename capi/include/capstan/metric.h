/* Metrics, which count batch after batch. docs/layers.md lists them. */
#ifndef CAPSTAN_METRIC_H_
#define CAPSTAN_METRIC_H_

#include "capstan/call.h"
#include "capstan/callback.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Its result is that of all the examples at once, however they were cut into batches or ranks.
 * Threads may share one. */
typedef struct Capstan_Metric Capstan_Metric;

/* As in ("TopKAccuracy", "k=3"); see Capstan_NewLayer for the arguments. A `name` of NULL stands
 * for the usual one. */
TF_CAPI_EXPORT Capstan_Metric* Capstan_NewMetric(const char* kind, const char* arguments,
                                                 const char* name, TF_Status* status);
/* A metric of your own. `measure` gets the labels and the predictions, and returns a value for each
 * example, whose weighted mean is the result. It may return a batch's mean instead, unless there
 * are weights or a mask. If `finish` is not NULL, `measure` may return several tensors: `finish`
 * gets a float64 vector of their means, and returns the result. */
TF_CAPI_EXPORT Capstan_Metric* Capstan_NewHostMetric(const char* name, Capstan_Callback* measure,
                                                     Capstan_Callback* finish, TF_Status* status);
TF_CAPI_EXPORT void Capstan_DeleteMetric(Capstan_Metric* metric);

/* The metric owns it. */
TF_CAPI_EXPORT const char* Capstan_MetricName(Capstan_Metric* metric);
/* Counts a batch: now, or each time that the frame's trace runs. No tape records it, and if it
 * fails it counts nothing. `weights` may be NULL. Its axes are the first ones of the examples, and
 * an example of weight 0 or false is not looked at. */
TF_CAPI_EXPORT void Capstan_MetricUpdate(Capstan_Frame* frame, Capstan_Metric* metric,
                                         TFE_TensorHandle* labels, TFE_TensorHandle* predictions,
                                         TFE_TensorHandle* weights, TF_Status* status);
/* A float64 tensor, which for most metrics is a scalar, and NaN if nothing was counted. With
 * `over_ranks` it is of all ranks' examples, and every rank must ask. It is an error in a trace,
 * where it would be a constant. */
TF_CAPI_EXPORT Capstan_Result Capstan_MetricResult(Capstan_Frame* frame, Capstan_Metric* metric,
                                                   unsigned char over_ranks);
/* Forgets all that was counted. It too is an error in a trace. */
TF_CAPI_EXPORT void Capstan_MetricReset(Capstan_Frame* frame, Capstan_Metric* metric,
                                        TF_Status* status);

#ifdef __cplusplus
}
#endif

#endif /* CAPSTAN_METRIC_H_ */
