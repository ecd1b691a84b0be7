/* Host code that the library calls: custom gradients, traced bodies, branches and loops. */
#ifndef CAPSTAN_CALLBACK_H_
#define CAPSTAN_CALLBACK_H_

#include "capstan/tensor.h"

#ifdef __cplusplus
extern "C" {
#endif

/* One call of a callback. It is valid until the callback returns. */
typedef struct Capstan_Invocation Capstan_Invocation;

/* It runs on the thread that made the outer call, with no lock held, and may call anything. It must
 * not unwind: to fail it sets `status`, and the outer call fails with that code and message.
 * When it returns, the thread is back in the frame that it had before. A tape that it left
 * recording goes on, unless it was started in a trace. */
typedef void (*Capstan_CallbackFn)(void* payload, Capstan_Invocation* invocation,
                                   TF_Status* status);
/* Runs once, when nothing can call the callback any more, on whichever thread lets go of it last.
 */
typedef void (*Capstan_ReleaseFn)(void* payload);

typedef struct Capstan_Callback Capstan_Callback;

/* `release` may be NULL. Whatever needs a callback keeps it alive, so delete yours at any time. */
TF_CAPI_EXPORT Capstan_Callback* Capstan_NewCallback(Capstan_CallbackFn function, void* payload,
                                                     Capstan_ReleaseFn release);
TF_CAPI_EXPORT void Capstan_DeleteCallback(Capstan_Callback* callback);

/* The frame to run ops under. TFE_Execute and TFE_FastPathExecute use it by themselves. */
TF_CAPI_EXPORT Capstan_Frame* Capstan_InvocationFrame(Capstan_Invocation* invocation);
TF_CAPI_EXPORT Capstan_TensorList* Capstan_InvocationInputs(Capstan_Invocation* invocation);
/* Sets the results. An item may be NULL where a gradient is absent. */
TF_CAPI_EXPORT void Capstan_InvocationReturn(Capstan_Invocation* invocation,
                                             TFE_TensorHandle** results, int num_results);

/* In a custom gradient's forward function: keeps a tensor for the backward function. */
TF_CAPI_EXPORT void Capstan_InvocationSave(Capstan_Invocation* invocation,
                                           TFE_TensorHandle* tensor);
/* In its backward function: the tensors that were saved, and the trainable variables that the
 * forward function read, each in order. */
TF_CAPI_EXPORT Capstan_TensorList* Capstan_InvocationSaved(Capstan_Invocation* invocation);
TF_CAPI_EXPORT Capstan_TensorList* Capstan_InvocationVariables(Capstan_Invocation* invocation);

#ifdef __cplusplus
}
#endif

#endif /* CAPSTAN_CALLBACK_H_ */
