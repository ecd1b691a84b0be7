/* Finding what went wrong, and where the time goes. See docs/debugging.md. */
#ifndef CAPSTAN_DEBUGGING_H_
#define CAPSTAN_DEBUGGING_H_

#include "capstan/layer.h"

#ifdef __cplusplus
extern "C" {
#endif

/* In a callback that is being traced: says where its next calls come from, as in "model.c:42".
 * NULL is nowhere. The errors of those ops, now and whenever they run, then end with a line that
 * starts with "  traced at ". Anywhere else it does nothing. */
TF_CAPI_EXPORT void Capstan_SetSourceLine(const char* line);

/* As errors give it: "Sequential/1/inner", from the root of the first model that it is in. */
TF_CAPI_EXPORT TF_Buffer* Capstan_LayerPath(Capstan_Layer* layer, TF_Status* status);

/* Describes a model. With inputs, which are as for Capstan_LayerBuild, it is built if need be.
 * With none it must have been built, and the shapes are for inputs like those of its first call.
 * The result has three tensors, with a row for the model and then one for each layer in it:
 * - the whole as a table, a string scalar;
 * - strings [rows, 4]: the path in the model, the kind, the outputs if they are known, and for a
 *   further use of a shared layer the path of its first;
 * - int64 [rows, 2]: the numbers of trainable and of frozen parameters. */
TF_CAPI_EXPORT Capstan_TensorList* Capstan_LayerSummary(Capstan_Layer* layer, const int* dtypes,
                                                        const int* ranks, int num_inputs,
                                                        const int64_t* dims, int num_dims,
                                                        TF_Status* status);

/* If `enabled`, the first op that computes a NaN under the result fails with TF_INVALID_ARGUMENT.
 * Functions then run unoptimised. It is read when an op runs, so it is no part of a trace: use it
 * for the call of a traced function, and not in its body. TF_SessionRun heeds the thread's frame.
 */
TF_CAPI_EXPORT Capstan_Frame* Capstan_FrameWithNanCheck(Capstan_Frame* frame,
                                                        unsigned char enabled);

/* The time and memory of ops. Threads may share one, and read it while it grows. */
typedef struct Capstan_Profile Capstan_Profile;

TF_CAPI_EXPORT Capstan_Profile* Capstan_NewProfile(void);
TF_CAPI_EXPORT void Capstan_DeleteProfile(Capstan_Profile* profile);
/* The ops that run under the result are added to `profile`. As the NaN check, it is no part of a
 * trace. */
TF_CAPI_EXPORT Capstan_Frame* Capstan_FrameWithProfile(Capstan_Frame* frame,
                                                       Capstan_Profile* profile);
/* A row for each op, or for each layer, the slowest first. The result has a string vector of their
 * names, and int64 [rows, 5]: calls, nanoseconds, those of them in backward passes, the bytes that
 * were allocated for results, and the most bytes that the process had in use after a call. */
TF_CAPI_EXPORT Capstan_TensorList* Capstan_ProfileRows(Capstan_Profile* profile,
                                                       unsigned char by_layer, TF_Status* status);
/* Both as text. In each table, the rows after the first `most_rows` are summed in one. */
TF_CAPI_EXPORT TF_Buffer* Capstan_ProfileTables(Capstan_Profile* profile, int most_rows,
                                                TF_Status* status);
/* The first 200,000 ops as JSON, in Chrome's trace event format. */
TF_CAPI_EXPORT TF_Buffer* Capstan_ProfileChromeTrace(Capstan_Profile* profile, TF_Status* status);

#ifdef __cplusplus
}
#endif

#endif /* CAPSTAN_DEBUGGING_H_ */
