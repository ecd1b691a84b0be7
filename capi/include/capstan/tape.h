/* The gradient tape, on the calling thread. Bindings that must follow `await` or virtual threads
 * use the same tapes through capstan/gradient.h instead. */
#ifndef CAPSTAN_TAPE_H_
#define CAPSTAN_TAPE_H_

#include "tensorflow/c/eager/c_api.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct TFE_Tape TFE_Tape;

/* Sets the attrs of the op about to run, with TFE_OpSetAttr*. The op is valid during the call. */
typedef void (*TFE_SetOpAttrsFn)(TFE_Op* op);

/* Runs an op, records it on this thread's tapes, and returns its first output (NULL if it has
 * none). `inputs` is flat; type and length attrs are inferred from it. `device_name`, `name` and
 * `set_attrs` may be NULL. */
TF_CAPI_EXPORT TFE_TensorHandle* TFE_FastPathExecute(TFE_Context* context, const char* device_name,
                                                     const char* op_name, const char* name,
                                                     TFE_TensorHandle** inputs, int num_inputs,
                                                     TFE_SetOpAttrsFn set_attrs, TF_Status* status);

/* The same, but fills in every output and returns their number. If `max_outputs` is too few, it
 * fails before running the op. */
TF_CAPI_EXPORT int TFE_QuickExecute(TFE_Context* context, const char* device_name,
                                    const char* op_name, TFE_TensorHandle** inputs, int num_inputs,
                                    TFE_SetOpAttrsFn set_attrs, TFE_TensorHandle** outputs,
                                    int max_outputs, TF_Status* status);

/* A new tape that records this thread's ops. Tapes nest. The outermost one starts a step, which
 * ends when it stops. Another thread joins it with TFE_TapeSetAdd; a gradient that would miss the
 * ops of one that did not is an error. */
TF_CAPI_EXPORT TFE_Tape* TFE_TapeSetNew(unsigned char persistent,
                                        unsigned char watch_accessed_variables);
/* Stops recording, on every thread. */
TF_CAPI_EXPORT void TFE_TapeSetRemove(TFE_Tape* tape);
/* Resumes recording on this thread, and on those that it was added on and not removed on. */
TF_CAPI_EXPORT void TFE_TapeSetAdd(TFE_Tape* tape);
/* Stops the tape if it is recording, and frees what it saved. */
TF_CAPI_EXPORT void TFE_DeleteTape(TFE_Tape* tape);

/* Tracks a tensor or a variable's handle from now on. Integers, bools and strings have no gradient.
 */
TF_CAPI_EXPORT void TFE_TapeWatch(TFE_Tape* tape, TFE_TensorHandle* tensor);
/* Makes each of this thread's tapes that watches accessed variables watch this one. Reading a
 * trainable variable does the same by itself. */
TF_CAPI_EXPORT void TFE_TapeVariableAccessed(TFE_TensorHandle* variable);

/* Computes the gradient of the sum of the targets for every source, and returns the first. It is
 * NULL, with an OK status, if no target depends on that source. A second computation on a tape that
 * is not persistent is an error. */
TF_CAPI_EXPORT TFE_TensorHandle* TFE_TapeGradient(TFE_Tape* tape, TFE_TensorHandle** targets,
                                                  int num_targets, TFE_TensorHandle** sources,
                                                  int num_sources, TF_Status* status);
/* Any gradient of the last TFE_TapeGradient on this tape. After one that failed there are none. */
TF_CAPI_EXPORT TFE_TensorHandle* TFE_TapeGradientAt(TFE_Tape* tape, int source_index,
                                                    TF_Status* status);
/* Fills in `num_sources` dense gradients. `output_gradients` weights the targets: it, or any of its
 * `num_targets` items, may be NULL for ones. */
TF_CAPI_EXPORT void TFE_TapeGradients(TFE_Tape* tape, TFE_TensorHandle** targets, int num_targets,
                                      TFE_TensorHandle** sources, int num_sources,
                                      TFE_TensorHandle** output_gradients,
                                      TFE_TensorHandle** gradients, TF_Status* status);

#ifdef __cplusplus
}
#endif

#endif /* CAPSTAN_TAPE_H_ */
