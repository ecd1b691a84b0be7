/* The usual losses. docs/layers.md lists them. */
#ifndef CAPSTAN_LOSS_H_
#define CAPSTAN_LOSS_H_

#include "capstan/call.h"
#include "capstan/callback.h"

#ifdef __cplusplus
extern "C" {
#endif

/* As in ("Huber", "delta=2, reduction=sum"); see Capstan_NewLayer for the arguments.
 *
 * The last axis of the predictions holds one example's outputs or classes, so a loss has one value
 * for each item of the axes before it. Where there are no classes, each element of a vector is an
 * example. Labels take the predictions' dtype, and are never broadcast. `weights`, which may be
 * NULL, multiplies the values before the reduction. Its axes are their first ones. */
TF_CAPI_EXPORT Capstan_Result Capstan_Loss(Capstan_Frame* frame, const char* kind,
                                           const char* arguments, TFE_TensorHandle* labels,
                                           TFE_TensorHandle* predictions,
                                           TFE_TensorHandle* weights);

/* A loss with its arguments, for a fit or to call. It never changes. */
typedef struct Capstan_LossObject Capstan_LossObject;

TF_CAPI_EXPORT Capstan_LossObject* Capstan_NewLoss(const char* kind, const char* arguments,
                                                   TF_Status* status);
/* A loss of your own. `each` gets the labels and the predictions, and returns a floating-point loss
 * for each example, to which the library applies weights and masks before it takes the mean. It may
 * return that mean instead, unless there are weights or a mask. */
TF_CAPI_EXPORT Capstan_LossObject* Capstan_NewHostLoss(const char* name, Capstan_Callback* each,
                                                       TF_Status* status);
TF_CAPI_EXPORT void Capstan_DeleteLoss(Capstan_LossObject* loss);

/* Such as "mean_squared_error". The loss owns it. */
TF_CAPI_EXPORT const char* Capstan_LossName(Capstan_LossObject* loss);
/* As Capstan_Loss, but labels may also have or lack a last axis of length 1. */
TF_CAPI_EXPORT Capstan_Result Capstan_LossCall(Capstan_Frame* frame, Capstan_LossObject* loss,
                                               TFE_TensorHandle* labels,
                                               TFE_TensorHandle* predictions,
                                               TFE_TensorHandle* weights);

#ifdef __cplusplus
}
#endif

#endif /* CAPSTAN_LOSS_H_ */
