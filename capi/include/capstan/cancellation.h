/* Stopping a running call. It ends between two ops, with TF_CANCELLED or TF_DEADLINE_EXCEEDED. What
 * earlier ops assigned stays assigned, and the function, model or session can be called again. */
#ifndef CAPSTAN_CANCELLATION_H_
#define CAPSTAN_CANCELLATION_H_

#include "capstan/frame.h"
#include "tensorflow/c/c_api.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct Capstan_Cancellation Capstan_Cancellation;

/* If `timeout_ms` is positive, it stops calls by itself from that long after now. */
TF_CAPI_EXPORT Capstan_Cancellation* Capstan_NewCancellation(int64_t timeout_ms);
/* Any thread may call it. It cannot be undone. */
TF_CAPI_EXPORT void Capstan_Cancel(Capstan_Cancellation* cancellation);
TF_CAPI_EXPORT void Capstan_DeleteCancellation(Capstan_Cancellation* cancellation);
/* Calls under the result stop for `cancellation`, and for any that `frame` had. TF_SessionRun heeds
 * the thread's frame. */
TF_CAPI_EXPORT Capstan_Frame* Capstan_FrameWithCancellation(Capstan_Frame* frame,
                                                            Capstan_Cancellation* cancellation);

/* The same as operation_timeout_in_ms in the ConfigProto of TF_SetConfig. */
TF_CAPI_EXPORT void Capstan_SessionOptionsSetTimeout(TF_SessionOptions* options,
                                                     int64_t timeout_ms);
/* As TF_SessionRun, but it heeds the cancellation of `frame`. */
TF_CAPI_EXPORT void Capstan_SessionRun(Capstan_Frame* frame, TF_Session* session,
                                       const TF_Output* inputs, TF_Tensor* const* input_values,
                                       int num_inputs, const TF_Output* outputs,
                                       TF_Tensor** output_values, int num_outputs,
                                       const TF_Operation* const* targets, int num_targets,
                                       TF_Status* status);

/* For a host whose threads have an interrupt flag. A running function, loop or session asks now and
 * then, on its own thread, and is cancelled if the answer is true. It must not call the library. */
typedef unsigned char (*Capstan_InterruptFn)(void);
/* There is one for the process. NULL removes it. */
TF_CAPI_EXPORT void Capstan_SetInterruptCheck(Capstan_InterruptFn is_interrupted);

#ifdef __cplusplus
}
#endif

#endif /* CAPSTAN_CANCELLATION_H_ */
