/* Masks of padded sequences. docs/sequences.md says how they pass through ops and layers. */
#ifndef CAPSTAN_MASK_H_
#define CAPSTAN_MASK_H_

#include "capstan/tensor.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The mask that a tensor carries, or NULL: bools over its leading axes, true at the real steps. It
 * fails if the tensor is a sequence whose mask an op has lost. */
TF_CAPI_EXPORT TFE_TensorHandle* Capstan_TensorMask(TFE_TensorHandle* tensor, TF_Status* status);
/* The same values with this mask, or with none if it is NULL. */
TF_CAPI_EXPORT Capstan_Result Capstan_WithMask(Capstan_Frame* frame, TFE_TensorHandle* tensor,
                                               TFE_TensorHandle* mask);

#ifdef __cplusplus
}
#endif

#endif /* CAPSTAN_MASK_H_ */
