/* Models, as trees of layers. docs/layers.md lists the built-in ones. */
#ifndef CAPSTAN_LAYER_H_
#define CAPSTAN_LAYER_H_

#include "capstan/callback.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A forward function, with variables and other layers as its named parts. A layer may be a part of
 * several, and lives while any needs it. Threads may share one. */
typedef struct Capstan_Layer Capstan_Layer;

/* A built-in layer, as in ("Dense", "units=8, activation=relu"). Arguments are named, and those
 * with defaults may be left out; NULL is none. A size is a number, or one for each axis as in
 * [3,2]. An option, such as an activation, may be spelled leaky_relu, LeakyRelu or LEAKY_RELU. The
 * layer makes its variables in its first call, eagerly even inside a trace. */
TF_CAPI_EXPORT Capstan_Layer* Capstan_NewLayer(const char* kind, const char* arguments,
                                               TF_Status* status);
/* Gives each layer the outputs of the one before. Their names are their positions. */
TF_CAPI_EXPORT Capstan_Layer* Capstan_NewSequential(Capstan_Layer** layers, int num_layers,
                                                    TF_Status* status);
/* Runs `layer`, an Lstm or a Gru, as its part "forward", and a new one like it as "backward".
 * `merge` is a MergeMode, such as "concat". After the sequence it takes no states or all, those of
 * the forward part first, and after the output it gives them in that order. */
TF_CAPI_EXPORT Capstan_Layer* Capstan_NewBidirectional(Capstan_Layer* layer, const char* merge,
                                                       TF_Status* status);
/* Adds the first output of `inner` to the first input, or, unless `shortcut` is NULL, to what that
 * makes of it. The two must have one shape. */
TF_CAPI_EXPORT Capstan_Layer* Capstan_NewResidual(Capstan_Layer* inner, Capstan_Layer* shortcut,
                                                  TF_Status* status);
/* A layer of your own. `forward` gets the inputs, and then a bool scalar that says whether it is
 * training. The other two may be NULL, and get nothing. `is_built` returns a bool scalar: whether
 * the layer has all of its own variables. `inspect` runs before they are listed, to call
 * Capstan_LayerRequireAccountedFor. */
TF_CAPI_EXPORT Capstan_Layer* Capstan_NewHostLayer(const char* name, Capstan_Callback* forward,
                                                   Capstan_Callback* is_built,
                                                   Capstan_Callback* inspect, TF_Status* status);
TF_CAPI_EXPORT void Capstan_DeleteLayer(Capstan_Layer* layer);

/* Each adds a part, under a name of its own. A layer cannot contain itself, or be nested more than
 * 500 deep. A variable added with `is_state`, such as a moving average, can never be trained. */
TF_CAPI_EXPORT void Capstan_LayerAddLayer(Capstan_Layer* layer, const char* name,
                                          Capstan_Layer* part, TF_Status* status);
TF_CAPI_EXPORT void Capstan_LayerAddVariable(Capstan_Layer* layer, const char* name,
                                             TFE_TensorHandle* variable, unsigned char is_state,
                                             TF_Status* status);
/* For a host that can see its objects' fields: fails if `other`, or else `variable`, would go
 * untrained because no tree with `layer` in it has it. */
TF_CAPI_EXPORT void Capstan_LayerRequireAccountedFor(Capstan_Layer* layer, const char* field,
                                                     Capstan_Layer* other,
                                                     TFE_TensorHandle* variable, TF_Status* status);

/* Gives the first output. */
TF_CAPI_EXPORT Capstan_Result Capstan_LayerCall(Capstan_Frame* frame, Capstan_Layer* layer,
                                                TFE_TensorHandle* input, unsigned char training);
/* For several inputs or outputs. An optional input may be NULL or left off the end. An attention
 * layer that is given the inputs for a cache, even as NULL, also gives the longer cache. */
TF_CAPI_EXPORT Capstan_TensorList* Capstan_LayerCallAll(Capstan_Frame* frame, Capstan_Layer* layer,
                                                        TFE_TensorHandle** inputs, int num_inputs,
                                                        unsigned char training, TF_Status* status);
/* Makes the variables for inputs of these types, which are as for Capstan_FunctionSetSignature. It
 * calls the layer on zeros, or traces it if more than the batch size is unknown. */
TF_CAPI_EXPORT void Capstan_LayerBuild(Capstan_Layer* layer, const int* dtypes, const int* ranks,
                                       int num_inputs, const int64_t* dims, int num_dims,
                                       TF_Status* status);
/* Whether it and every layer in it have all of their variables. */
TF_CAPI_EXPORT unsigned char Capstan_LayerIsBuilt(Capstan_Layer* layer, TF_Status* status);

TF_CAPI_EXPORT unsigned char Capstan_LayerIsTrainable(Capstan_Layer* layer, TF_Status* status);
/* Freezes or unfreezes the layer, every layer in it, and their weights, those made later included.
 * A `path` that is not NULL narrows that to the layer there, or else to the weights whose paths or
 * names start with it. Traced functions follow. */
TF_CAPI_EXPORT void Capstan_LayerSetTrainable(Capstan_Layer* layer, const char* path,
                                              unsigned char trainable, TF_Status* status);

/* Puts the penalty l1 * sum(|w|) + l2 * sum(w^2) on weights of the layer, those made later
 * included, in place of any that it had. `patterns` is a string vector of their paths or names, in
 * which * stands for any text. NULL or none stands for its kernels and embeddings. A weight takes
 * the penalty of the innermost layer that chooses it. */
TF_CAPI_EXPORT void Capstan_LayerRegularize(Capstan_Layer* layer, double l1, double l2,
                                            TFE_TensorHandle* patterns, TF_Status* status);
/* The sum of the trainable weights' penalties: a scalar that is float32 unless they are float64. */
TF_CAPI_EXPORT Capstan_Result Capstan_LayerRegularizationLoss(Capstan_Frame* frame,
                                                              Capstan_Layer* layer);

/* Each variable once, in the order of the parts. It fails with TF_FAILED_PRECONDITION rather than
 * give a part of them: if a layer is not built, or uses weights that it did not add. */
TF_CAPI_EXPORT Capstan_TensorList* Capstan_LayerVariables(Capstan_Layer* layer,
                                                          unsigned char trainable_only,
                                                          TF_Status* status);
/* All of them, after a string vector of their paths, such as "0/kernel". */
TF_CAPI_EXPORT Capstan_TensorList* Capstan_LayerNamedVariables(Capstan_Layer* layer,
                                                               TF_Status* status);

/* Applies an activation, such as "relu". */
TF_CAPI_EXPORT Capstan_Result Capstan_Activate(Capstan_Frame* frame, const char* activation,
                                               TFE_TensorHandle* input);

#ifdef __cplusplus
}
#endif

#endif /* CAPSTAN_LAYER_H_ */
