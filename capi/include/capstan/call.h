/* Running an op in one native call. */
#ifndef CAPSTAN_CALL_H_
#define CAPSTAN_CALL_H_

#include "capstan/frame.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A value and a status in one word, for calls too frequent to pass a TF_Status. If the low bit is
 * set, the call failed and the other bits are a TF_Status* for the caller to delete. Otherwise it
 * is what the function says, by default a TFE_TensorHandle*. */
typedef uintptr_t Capstan_Result;

/* An op with its attrs checked. It is immutable, so threads may share it. */
typedef struct Capstan_Op Capstan_Op;

/* Freezes the name and attrs of `op`, which needs no inputs. Leave out the attrs that they imply.
 */
TF_CAPI_EXPORT Capstan_Op* Capstan_PrepareOp(TFE_Op* op, TF_Status* status);
TF_CAPI_EXPORT void Capstan_DeleteOp(Capstan_Op* op);

/* Each gives the first output, or 0 if the op has none. Input lists are spread out flat. */
TF_CAPI_EXPORT Capstan_Result Capstan_Call(Capstan_Frame* frame, Capstan_Op* op,
                                           TFE_TensorHandle** inputs, int num_inputs);
TF_CAPI_EXPORT Capstan_Result Capstan_Call1(Capstan_Frame* frame, Capstan_Op* op,
                                            TFE_TensorHandle* a);
TF_CAPI_EXPORT Capstan_Result Capstan_Call2(Capstan_Frame* frame, Capstan_Op* op,
                                            TFE_TensorHandle* a, TFE_TensorHandle* b);
TF_CAPI_EXPORT Capstan_Result Capstan_Call3(Capstan_Frame* frame, Capstan_Op* op,
                                            TFE_TensorHandle* a, TFE_TensorHandle* b,
                                            TFE_TensorHandle* c);

/* A binary op on a tensor and a number, which takes the tensor's dtype. It is converted as by
 * Capstan_NewFloatScalar and Capstan_NewIntegerScalar, so a double beside integers is an error. */
TF_CAPI_EXPORT Capstan_Result Capstan_CallWithDouble(Capstan_Frame* frame, Capstan_Op* op,
                                                     TFE_TensorHandle* tensor, double number,
                                                     unsigned char number_first);
TF_CAPI_EXPORT Capstan_Result Capstan_CallWithInt64(Capstan_Frame* frame, Capstan_Op* op,
                                                    TFE_TensorHandle* tensor, int64_t number,
                                                    unsigned char number_first);

/* Fills in every output, and gives twice their number. If that number is above `max_outputs`,
 * nothing has run: call again with more room. */
TF_CAPI_EXPORT Capstan_Result Capstan_CallAll(Capstan_Frame* frame, Capstan_Op* op,
                                              TFE_TensorHandle** inputs, int num_inputs,
                                              TFE_TensorHandle** outputs, int max_outputs);

#ifdef __cplusplus
}
#endif

#endif /* CAPSTAN_CALL_H_ */
