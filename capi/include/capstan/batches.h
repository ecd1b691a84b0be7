/* Cutting examples, which lie along the first axis of each of `tensors`, into batches. */
#ifndef CAPSTAN_BATCHES_H_
#define CAPSTAN_BATCHES_H_

#include "capstan/tensor.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The number of batches in a pass. With `sharded` it is this rank's, and the same on every rank. */
TF_CAPI_EXPORT int Capstan_BatchCount(TFE_TensorHandle** tensors, int num_tensors, int batch_size,
                                      unsigned char shuffle, unsigned char sharded,
                                      TF_Status* status);
/* Starts a pass. It gives two int32 vectors: the examples' numbers in the order of their use, and
 * where in those each batch ends. With `sharded` they are the share that Capstan_ShardIndices
 * deals, and every rank must call. A batch is empty only if the share has fewer examples than
 * batches. */
TF_CAPI_EXPORT Capstan_TensorList* Capstan_DealBatches(TFE_TensorHandle** tensors, int num_tensors,
                                                       int batch_size, unsigned char shuffle,
                                                       unsigned char sharded, TF_Status* status);

#ifdef __cplusplus
}
#endif

#endif /* CAPSTAN_BATCHES_H_ */
