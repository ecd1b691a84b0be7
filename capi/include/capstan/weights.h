/* Low-rank adapters on a layer's weights, and safetensors files. docs/weights.md has examples.
 *
 * Names and patterns come in string tensors of rank 1. In a pattern, * stands for any text, slashes
 * included. Metadata is such a tensor too, of keys and values in turn. */
#ifndef CAPSTAN_WEIGHTS_H_
#define CAPSTAN_WEIGHTS_H_

#include "capstan/layer.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Freezes each weight W whose path or name matches a pattern, and gives it the trainable variables
 * PATH.lora_a [rows, rank], which is random, and PATH.lora_b [rank, columns], which is zero. From
 * then on ops that read W get W + alpha / rank * A * B, in loaded and traced functions too, and
 * AssignVariableOp refuses it. Every layer that lists W lists the two after it. It attaches nothing
 * if a pattern matches no weight, or a chosen one is no matrix or already has an adapter. */
TF_CAPI_EXPORT void Capstan_LayerAttachAdapters(Capstan_Layer* layer, TFE_TensorHandle* patterns,
                                                int rank, double alpha, TF_Status* status);
/* A new layer, which cannot be called, whose parts are the variables of the adapters that `layer`
 * has now, under the same paths. It serves to save, load or freeze them alone. */
TF_CAPI_EXPORT Capstan_Layer* Capstan_LayerAdapters(Capstan_Layer* layer, TF_Status* status);
/* Takes every adapter off the layer's weights, which stay frozen. With `merge` each is first added
 * to its weight, so that the outputs stay the same. It fails with TF_FAILED_PRECONDITION if there
 * is none. No other thread should be calling the layer. */
TF_CAPI_EXPORT void Capstan_LayerDetachAdapters(Capstan_Layer* layer, unsigned char merge,
                                                TF_Status* status);

/* Gives all the names of a safetensors file, sorted, its metadata, and then the tensors of `names`,
 * or all of them if that is NULL. `path` may also be an index of shards, the file that those stand
 * for, or a directory with model.safetensors in either form. */
TF_CAPI_EXPORT Capstan_TensorList* Capstan_ReadSafetensors(const char* path,
                                                           TFE_TensorHandle* names,
                                                           TF_Status* status);
/* Replaces the file or shards at `path` atomically. `metadata` may be NULL. Values of more than
 * `max_shard_bytes` in all, unless that is 0, go to shards, which PATH.index.json lists. */
TF_CAPI_EXPORT void Capstan_WriteSafetensors(const char* path, TFE_TensorHandle* names,
                                             TFE_TensorHandle** values, int num_values,
                                             TFE_TensorHandle* metadata, int64_t max_shard_bytes,
                                             TF_Status* status);

/* The same for a layer's variables, under their paths. */
TF_CAPI_EXPORT void Capstan_LayerSaveWeights(Capstan_Layer* layer, const char* path,
                                             TFE_TensorHandle* metadata, int64_t max_shard_bytes,
                                             TF_Status* status);
/* Gives each variable the tensor that has its path as a name, or that path with dots for slashes.
 * Floating-point values are widened if need be. Names on either side that match a pattern of
 * `skipped`, which may be NULL, are left out. It lists every other name that is missing, extra or
 * misshapen in its error, and then assigns nothing. */
TF_CAPI_EXPORT void Capstan_LayerLoadWeights(Capstan_Layer* layer, const char* path,
                                             TFE_TensorHandle* skipped, TF_Status* status);

#ifdef __cplusplus
}
#endif

#endif /* CAPSTAN_WEIGHTS_H_ */
