/* Sparse and ragged tensors, each of which is passed as several tensors: its parts.
 *
 *   layout  value                 parts, in order, under the names that they have for a value x
 *   0       dense                 x
 *   -1      sparse                x.indices, x.values, x.dense_shape
 *   n > 0   n ragged dimensions   x.values, x.row_splits_0 (the outermost) ... x.row_splits_{n-1}
 *
 * A model's functions list, take and give the parts under those names. A list of names is a string
 * tensor of rank 1. */
#ifndef CAPSTAN_PARTS_H_
#define CAPSTAN_PARTS_H_

#include "capstan/tensor.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The names of the parts of a value. */
TF_CAPI_EXPORT TFE_TensorHandle* Capstan_PartNames(const char* name, int layout, TF_Status* status);
/* The values that tensors with these names make up, as two vectors: their names, and their layouts
 * in int32. */
TF_CAPI_EXPORT Capstan_TensorList* Capstan_ValuesNamedBy(TFE_TensorHandle* names,
                                                         TF_Status* status);

/* Fails unless the parts fit each other: a sparse tensor's indices lie in its shape, in any order,
 * and each level's row splits rise from 0 to the size of the next. In a trace it checks what is
 * known. */
TF_CAPI_EXPORT void Capstan_CheckParts(int layout, TFE_TensorHandle** parts, int num_parts,
                                       TF_Status* status);

/* The dense form, with the scalar `filler` where there is no value. NULL stands for zero, or the
 * empty string. A sparse tensor's indices must be distinct. */
TF_CAPI_EXPORT Capstan_Result Capstan_PartsToDense(Capstan_Frame* frame, int layout,
                                                   TFE_TensorHandle** parts, int num_parts,
                                                   TFE_TensorHandle* filler);
/* The parts of the sparse form: a ragged tensor's values, or a dense one's other than zero. */
TF_CAPI_EXPORT Capstan_TensorList* Capstan_PartsToSparse(Capstan_Frame* frame, int layout,
                                                         TFE_TensorHandle** parts, int num_parts,
                                                         TF_Status* status);
/* The row splits for a vector of the rows' lengths, in its dtype. */
TF_CAPI_EXPORT Capstan_Result Capstan_RowSplits(Capstan_Frame* frame, TFE_TensorHandle* lengths);

#ifdef __cplusplus
}
#endif

#endif /* CAPSTAN_PARTS_H_ */
