/* Traced functions and differentiable control flow. */
#ifndef CAPSTAN_FUNCTION_H_
#define CAPSTAN_FUNCTION_H_

#include "capstan/callback.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A body, and the graphs traced from it: one for each signature of dtypes and shapes, and for each
 * state of the frozen flags, clippings and schedules that it read. After 8 sets of shapes,
 * dimensions that varied are traced as unknown, if the body allows. The 32 latest traces are kept.
 */
typedef struct Capstan_Function Capstan_Function;

/* `body` maps symbolic inputs to results. Outer tensors and variables that it uses are captured,
 * and its side effects keep their order. `jit_compile` optimises the plan for the first run even
 * under CAPSTAN_OPTIMIZATION_WHEN_REUSED. */
TF_CAPI_EXPORT Capstan_Function* Capstan_NewFunction(Capstan_Callback* body, const char* name,
                                                     unsigned char jit_compile, TF_Status* status);
/* Fixes the signature, before the first call: one trace then serves all inputs that fit it, and any
 * others are an error. `dims` holds the shapes end to end. -1 is an unknown dimension or rank. */
TF_CAPI_EXPORT void Capstan_FunctionSetSignature(Capstan_Function* function, const int* dtypes,
                                                 const int* ranks, int num_inputs,
                                                 const int64_t* dims, int num_dims,
                                                 TF_Status* status);
/* Traces the body if these inputs have a new signature, then runs it or adds it to the trace. */
TF_CAPI_EXPORT Capstan_TensorList* Capstan_FunctionCall(Capstan_Frame* frame,
                                                        Capstan_Function* function,
                                                        TFE_TensorHandle** inputs, int num_inputs,
                                                        TF_Status* status);
TF_CAPI_EXPORT int Capstan_FunctionTraceCount(Capstan_Function* function);
TF_CAPI_EXPORT void Capstan_DeleteFunction(Capstan_Function* function);

/* In a trace, these three trace each callback and add one If, Case or While op. Outside one they
 * simply call the callbacks that apply. Branches take no inputs, and their results must agree in
 * number and dtype. */
TF_CAPI_EXPORT Capstan_TensorList* Capstan_Cond(Capstan_Frame* frame, TFE_TensorHandle* condition,
                                                Capstan_Callback* if_true,
                                                Capstan_Callback* if_false, TF_Status* status);
/* An index that is out of range takes the last branch. */
TF_CAPI_EXPORT Capstan_TensorList* Capstan_Switch(Capstan_Frame* frame, TFE_TensorHandle* index,
                                                  Capstan_Callback** branches, int num_branches,
                                                  TF_Status* status);
/* Both callbacks take the loop's values; `body` returns the next ones, of the same dtypes. If their
 * shapes change, the body is traced again with those dimensions unknown. */
TF_CAPI_EXPORT Capstan_TensorList* Capstan_While(Capstan_Frame* frame, Capstan_Callback* condition,
                                                 Capstan_Callback* body,
                                                 TFE_TensorHandle** initial_values, int num_values,
                                                 TF_Status* status);

#ifdef __cplusplus
}
#endif

#endif /* CAPSTAN_FUNCTION_H_ */
