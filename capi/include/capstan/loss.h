/* The usual losses. docs/layers.md lists them. */
#ifndef CAPSTAN_LOSS_H_
#define CAPSTAN_LOSS_H_

#include "capstan/call.h"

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

#ifdef __cplusplus
}
#endif

#endif /* CAPSTAN_LOSS_H_ */
