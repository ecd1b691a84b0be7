/* Making, reading and freeing tensors and variables. */
#ifndef CAPSTAN_TENSOR_H_
#define CAPSTAN_TENSOR_H_

#include "capstan/call.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Copies `num_bytes` of row-major elements, which must be exactly what the shape holds. */
TF_CAPI_EXPORT Capstan_Result Capstan_NewTensor(Capstan_Frame* frame, TF_DataType dtype,
                                                const int64_t* dims, int num_dims, const void* data,
                                                size_t num_bytes);
/* `data` holds the strings end to end, and `lengths` the size of each in bytes. */
TF_CAPI_EXPORT Capstan_Result Capstan_NewStringTensor(Capstan_Frame* frame, const int64_t* dims,
                                                      int num_dims, const void* data,
                                                      size_t num_bytes, const int64_t* lengths,
                                                      int num_lengths);
/* A scalar of any numeric dtype. A floating-point dtype rounds the number. It is an error if the
 * dtype cannot hold it otherwise: a fraction as an integer, or 1e9 as a float16. */
TF_CAPI_EXPORT Capstan_Result Capstan_NewScalar(Capstan_Frame* frame, TF_DataType dtype,
                                                double number);
/* The same, for the integers that a double would round. */
TF_CAPI_EXPORT Capstan_Result Capstan_NewIntegerScalar(Capstan_Frame* frame, TF_DataType dtype,
                                                       int64_t number);
/* The same, for what a program wrote as floating-point: an integer or bool dtype is an error. */
TF_CAPI_EXPORT Capstan_Result Capstan_NewFloatScalar(Capstan_Frame* frame, TF_DataType dtype,
                                                     double number);
/* A vector, whose numbers are converted as Capstan_NewIntegerScalar's. */
TF_CAPI_EXPORT Capstan_Result Capstan_NewIntegerVector(Capstan_Frame* frame, TF_DataType dtype,
                                                       const int64_t* numbers, int num_numbers);

/* Fills in up to `max_dims` dimensions, -1 for an unknown one. Returns the rank, or -1 if unknown.
 */
TF_CAPI_EXPORT int Capstan_TensorShape(TFE_TensorHandle* tensor, int64_t* dims, int max_dims);
/* The bytes of the elements; 0 for a symbolic tensor. */
TF_CAPI_EXPORT int64_t Capstan_TensorByteSize(TFE_TensorHandle* tensor);
/* Whether it stands for a value inside a trace, and so has no data. */
TF_CAPI_EXPORT unsigned char Capstan_TensorIsSymbolic(TFE_TensorHandle* tensor);

/* Copies the elements out, converted to `dtype`, into exactly `num_bytes`. Gives 0. An element that
 * the dtype cannot hold is an error, as for Capstan_NewScalar; the Cast op converts at a loss. */
TF_CAPI_EXPORT Capstan_Result Capstan_ReadTensor(TFE_TensorHandle* tensor, TF_DataType dtype,
                                                 void* data, size_t num_bytes);
/* The bytes of one element of a string tensor. */
TF_CAPI_EXPORT TF_Buffer* Capstan_ReadString(TFE_TensorHandle* tensor, int64_t index,
                                             TF_Status* status);
/* Text such as `float32[2] [12, 30]`. Each row of a matrix has a line, and large tensors are
 * abridged. */
TF_CAPI_EXPORT TF_Buffer* Capstan_FormatTensor(TFE_TensorHandle* tensor, TF_Status* status);

/* NumPy's basic indexing. Each subscript is four numbers: its kind, begin, end and stride. An index
 * uses `begin` alone. Negative positions count from the end, and CAPSTAN_OPEN leaves a bound out.
 */
typedef enum Capstan_SubscriptKind {
  CAPSTAN_SUBSCRIPT_INDEX = 0,
  CAPSTAN_SUBSCRIPT_RANGE = 1,
  CAPSTAN_SUBSCRIPT_NEW_AXIS = 2,
  CAPSTAN_SUBSCRIPT_ELLIPSIS = 3,
  CAPSTAN_SUBSCRIPT_TENSOR = 4 /* Only for the functions of capstan/arrays.h. */
} Capstan_SubscriptKind;
#define CAPSTAN_OPEN INT64_MIN
TF_CAPI_EXPORT Capstan_Result Capstan_Subscript(Capstan_Frame* frame, TFE_TensorHandle* tensor,
                                                const int64_t* subscripts, int num_subscripts);

/* These three give tensors, so they serve in a trace that does not know the shape. They also take a
 * variable's resource handle. A size may be int32, int64, floating-point or complex. */
/* The number of elements. */
TF_CAPI_EXPORT Capstan_Result Capstan_Size(Capstan_Frame* frame, TFE_TensorHandle* tensor,
                                           TF_DataType dtype);
/* One dimension. A negative axis counts from the end. */
TF_CAPI_EXPORT Capstan_Result Capstan_AxisSize(Capstan_Frame* frame, TFE_TensorHandle* tensor,
                                               int axis, TF_DataType dtype);
/* The int32 vector of every axis, for a reduction or, reversed, for a transposition. */
TF_CAPI_EXPORT Capstan_Result Capstan_AllAxes(Capstan_Frame* frame, TFE_TensorHandle* tensor,
                                              unsigned char reversed);

/* The matrix product over the last two axes. Any axes before them broadcast. */
TF_CAPI_EXPORT Capstan_Result Capstan_MatMul(Capstan_Frame* frame, TFE_TensorHandle* a,
                                             TFE_TensorHandle* b, unsigned char transpose_a,
                                             unsigned char transpose_b);

/* Deletes a batch of handles. NULL items are skipped. */
TF_CAPI_EXPORT void Capstan_DeleteTensors(TFE_TensorHandle** tensors, int num_tensors);

/* The resource handle of a new variable, which lives as long as any handle to it. `initial_value`
 * must have data; `name` may be NULL. Read and assign it with ReadVariableOp and AssignVariableOp.
 */
TF_CAPI_EXPORT TFE_TensorHandle* Capstan_NewVariable(TFE_TensorHandle* initial_value,
                                                     const char* name, unsigned char trainable,
                                                     TF_Status* status);
/* The dtype and shape of a variable's value, as TFE_TensorHandleDataType and Capstan_TensorShape.
 */
TF_CAPI_EXPORT TF_DataType Capstan_VariableDataType(TFE_TensorHandle* variable);
TF_CAPI_EXPORT int Capstan_VariableShape(TFE_TensorHandle* variable, int64_t* dims, int max_dims);
TF_CAPI_EXPORT TF_Buffer* Capstan_VariableName(TFE_TensorHandle* variable, TF_Status* status);
TF_CAPI_EXPORT unsigned char Capstan_VariableIsTrainable(TFE_TensorHandle* variable);
TF_CAPI_EXPORT void Capstan_VariableSetTrainable(TFE_TensorHandle* variable,
                                                 unsigned char trainable, TF_Status* status);
/* Equal for two handles to the same variable, or to the same op output. */
TF_CAPI_EXPORT uint64_t Capstan_TensorId(TFE_TensorHandle* tensor);

/* A list of tensors whose length the caller could not know. Items may be NULL. */
typedef struct Capstan_TensorList Capstan_TensorList;
TF_CAPI_EXPORT int Capstan_TensorListSize(Capstan_TensorList* tensors);
/* Fills in a new handle for each of the first `num_items`. */
TF_CAPI_EXPORT void Capstan_TensorListGet(Capstan_TensorList* tensors, TFE_TensorHandle** items,
                                          int num_items);
TF_CAPI_EXPORT void Capstan_DeleteTensorList(Capstan_TensorList* tensors);

#ifdef __cplusplus
}
#endif

#endif /* CAPSTAN_TENSOR_H_ */
