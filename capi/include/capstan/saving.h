/* Checkpoints and SavedModels in TensorFlow's formats, and ONNX models.
 *
 * A path may be a file:// URL; any other scheme is refused. A save creates any missing directories,
 * writes on every rank, and is atomic: if it fails or is killed, the earlier save stays whole. A
 * list of names, in either direction, is a string tensor of rank 1. */
#ifndef CAPSTAN_SAVING_H_
#define CAPSTAN_SAVING_H_

#include "capstan/function.h"
#include "capstan/layer.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Writes PREFIX.index and PREFIX.data-00000-of-00001, with a key for each value. A value is a
 * variable, or a tensor that has data. */
TF_CAPI_EXPORT void Capstan_SaveCheckpoint(const char* prefix, TFE_TensorHandle* keys,
                                           TFE_TensorHandle** values, int num_values,
                                           TF_Status* status);
/* Assigns every variable, or none if a key is missing, a dtype or shape differs, or the data is
 * corrupt or cannot be read. For an object-based checkpoint, a key may leave out
 * /.ATTRIBUTES/VARIABLE_VALUE. */
TF_CAPI_EXPORT void Capstan_RestoreCheckpoint(const char* prefix, TFE_TensorHandle* keys,
                                              TFE_TensorHandle** variables, int num_variables,
                                              TF_Status* status);
/* The keys of a checkpoint, sorted, and the tensor under one of them. */
TF_CAPI_EXPORT TFE_TensorHandle* Capstan_CheckpointKeys(const char* prefix, TF_Status* status);
TF_CAPI_EXPORT TFE_TensorHandle* Capstan_ReadCheckpoint(const char* prefix, const char* key,
                                                        TF_Status* status);

/* Variables, and the signatures and functions that use them. Threads may share one. */
typedef struct Capstan_Model Capstan_Model;
/* One of a model's signatures or functions. It keeps alive whatever it needs of the model. */
typedef struct Capstan_ModelFunction Capstan_ModelFunction;

/* `path` is a SavedModel's directory, the saved_model.pb or .pbtxt in it, an ONNX file, or a zip
 * archive with one model of either format. It may go on into an archive, as in "app.jar/models/a".
 * `tags` chooses a SavedModel's meta graph, as in "serve,gpu"; NULL takes the only one, or else the
 * one tagged "serve". An op that Capstan lacks fails the calls that need it, and not the load. */
TF_CAPI_EXPORT Capstan_Model* Capstan_LoadModel(const char* path, const char* tags,
                                                TF_Status* status);
/* The same from the contents of an ONNX file or a zip archive. A model of several files must be in
 * an archive. It writes nothing to the disk, and `data` may be freed once it returns. */
TF_CAPI_EXPORT Capstan_Model* Capstan_LoadModelFromBytes(const void* data, size_t num_bytes,
                                                         const char* tags, TF_Status* status);
/* An empty model, to add to and save. */
TF_CAPI_EXPORT Capstan_Model* Capstan_NewModel(TF_Status* status);
/* Names a variable of a new model. Variables that its functions use are saved even without this. */
TF_CAPI_EXPORT void Capstan_ModelAddVariable(Capstan_Model* model, const char* key,
                                             TFE_TensorHandle* variable, TF_Status* status);
/* The same for each of a layer's, with its path under `key`. */
TF_CAPI_EXPORT void Capstan_ModelAddLayer(Capstan_Model* model, const char* key,
                                          Capstan_Layer* layer, TF_Status* status);
/* Adds a function to a new model, and a signature of the same name. The first one is also
 * "serving_default", unless a later one takes that name. `function` must have a fixed signature
 * (Capstan_FunctionSetSignature), or else exactly one trace. Either list of names may be NULL, for
 * input_0, input_1... and output_0, output_1... */
TF_CAPI_EXPORT void Capstan_ModelAddFunction(Capstan_Model* model, const char* name,
                                             Capstan_Function* function,
                                             TFE_TensorHandle* input_names,
                                             TFE_TensorHandle* output_names, TF_Status* status);
/* Writes the model with its variables' present values: as an ONNX file if `path` ends in .onnx, and
 * otherwise as a SavedModel in that directory, whose other files are left alone. In the format that
 * it was loaded from, a model keeps all of its graphs, functions, metadata and assets. */
TF_CAPI_EXPORT void Capstan_SaveModel(Capstan_Model* model, const char* path, TF_Status* status);
TF_CAPI_EXPORT void Capstan_DeleteModel(Capstan_Model* model);

/* The next three are for a model that was loaded from ONNX, and fail for any other with
 * TF_FAILED_PRECONDITION. A model that they make shares the variables, and either may be deleted
 * first.
 *
 * The values that can be outputs: the inputs, and then each node's results in the file's order. */
TF_CAPI_EXPORT TFE_TensorHandle* Capstan_ModelValueNames(Capstan_Model* model, TF_Status* status);
/* A model that gives these values, and has only the nodes, weights and inputs that they need. */
TF_CAPI_EXPORT Capstan_Model* Capstan_ModelWithOutputs(Capstan_Model* model,
                                                       TFE_TensorHandle* names, TF_Status* status);
/* A model whose input has another shape of the same rank, in which -1 is any length. If the graph
 * has the old length written into it, as in a Reshape, calls with another one fail. */
TF_CAPI_EXPORT Capstan_Model* Capstan_ModelWithInputShape(Capstan_Model* model, const char* input,
                                                          const int64_t* dims, int num_dims,
                                                          TF_Status* status);
/* A model that takes any number of examples, where the file fixes that number. It runs on made-up
 * inputs, and fails unless each example gets the result that it had. */
TF_CAPI_EXPORT Capstan_Model* Capstan_ModelWithAnyBatch(Capstan_Model* model, TF_Status* status);

/* The model as a layer, whose parts are its variables under their keys. It runs "__call__", or else
 * "serving_default", or else the only signature or function. In training it runs the trace for
 * training=True, if there is one, unless that would move statistics after weights were frozen. */
TF_CAPI_EXPORT Capstan_Layer* Capstan_ModelAsLayer(Capstan_Model* model, TF_Status* status);

/* Each variable once, and in the same order their keys, such as "dense/kernel" or "variables/0".
 * Keys are unique and suit Capstan_SaveCheckpoint; Capstan_VariableName's names may repeat. */
TF_CAPI_EXPORT Capstan_TensorList* Capstan_ModelVariables(Capstan_Model* model, TF_Status* status);
TF_CAPI_EXPORT TFE_TensorHandle* Capstan_ModelVariableKeys(Capstan_Model* model, TF_Status* status);
/* By key, or else by a name that only one variable has. */
TF_CAPI_EXPORT TFE_TensorHandle* Capstan_ModelGetVariable(Capstan_Model* model, const char* key,
                                                          TF_Status* status);

/* Sorted. A function's name is its path from the model's root, such as "encoder/__call__". */
TF_CAPI_EXPORT TFE_TensorHandle* Capstan_ModelSignatureNames(Capstan_Model* model,
                                                             TF_Status* status);
TF_CAPI_EXPORT TFE_TensorHandle* Capstan_ModelFunctionNames(Capstan_Model* model,
                                                            TF_Status* status);
TF_CAPI_EXPORT Capstan_ModelFunction* Capstan_ModelGetSignature(Capstan_Model* model,
                                                                const char* name,
                                                                TF_Status* status);
TF_CAPI_EXPORT Capstan_ModelFunction* Capstan_ModelGetFunction(Capstan_Model* model,
                                                               const char* name, TF_Status* status);

/* In the order of a call's inputs and results. Python's nested arguments and results are flat. Of
 * several traces, these describe the one that calls prefer. */
TF_CAPI_EXPORT TFE_TensorHandle* Capstan_ModelFunctionInputNames(Capstan_ModelFunction* function,
                                                                 TF_Status* status);
TF_CAPI_EXPORT TFE_TensorHandle* Capstan_ModelFunctionOutputNames(Capstan_ModelFunction* function,
                                                                  TF_Status* status);
/* The names of the results of a call with these inputs, since traces may differ in them. */
TF_CAPI_EXPORT TFE_TensorHandle* Capstan_ModelFunctionOutputNamesFor(
    Capstan_ModelFunction* function, TFE_TensorHandle* input_names, TFE_TensorHandle** inputs,
    int num_inputs, TF_Status* status);
/* The dtype and shape that an input must have, as TFE_TensorHandleDataType and Capstan_TensorShape.
 * For an index out of range they are 0 and -1. */
TF_CAPI_EXPORT TF_DataType Capstan_ModelFunctionInputType(Capstan_ModelFunction* function,
                                                          int index);
TF_CAPI_EXPORT int Capstan_ModelFunctionInputShape(Capstan_ModelFunction* function, int index,
                                                   int64_t* dims, int max_dims);
/* Runs the function, or adds it to the frame's trace. Gradients reach the inputs and the model's
 * variables. `input_names` names each of `inputs`, in any order; NULL takes them by position. A
 * function that Python traced several times runs the first trace that the inputs fit, those for
 * default arguments first. One for another value of a flag, such as `training`, must be asked for.
 */
TF_CAPI_EXPORT Capstan_TensorList* Capstan_ModelFunctionCall(Capstan_Frame* frame,
                                                             Capstan_ModelFunction* function,
                                                             TFE_TensorHandle* input_names,
                                                             TFE_TensorHandle** inputs,
                                                             int num_inputs, TF_Status* status);
/* Only the traces that Python made with the bool argument `name` set to `value`: for example
 * "training", to fine-tune with dropout. Fails if there are none. */
TF_CAPI_EXPORT Capstan_ModelFunction* Capstan_ModelFunctionWithFlag(Capstan_ModelFunction* function,
                                                                    const char* name,
                                                                    unsigned char value,
                                                                    TF_Status* status);
TF_CAPI_EXPORT void Capstan_DeleteModelFunction(Capstan_ModelFunction* function);

#ifdef __cplusplus
}
#endif

#endif /* CAPSTAN_SAVING_H_ */
