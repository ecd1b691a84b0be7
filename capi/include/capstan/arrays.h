/* What NumPy has one function for, and TensorFlow no single op. They are made of stock ops, so they
 * have gradients, and can be traced and saved. A negative axis counts from the end. */
#ifndef CAPSTAN_ARRAYS_H_
#define CAPSTAN_ARRAYS_H_

#include "capstan/tensor.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Capstan_Subscript, with NumPy's advanced indexing. A subscript of the kind
 * CAPSTAN_SUBSCRIPT_TENSOR names an item of `tensors` by its `begin`. That is integer positions
 * along one axis, or a bool mask with the shape of as many axes as it has. */
TF_CAPI_EXPORT Capstan_Result Capstan_Pick(Capstan_Frame* frame, TFE_TensorHandle* tensor,
                                           const int64_t* subscripts, int num_subscripts,
                                           TFE_TensorHandle** tensors, int num_tensors);
/* Assigns to that part of a variable, in one step. `value` broadcasts. Gives 0. */
TF_CAPI_EXPORT Capstan_Result Capstan_AssignPart(Capstan_Frame* frame, TFE_TensorHandle* variable,
                                                 const int64_t* subscripts, int num_subscripts,
                                                 TFE_TensorHandle** tensors, int num_tensors,
                                                 TFE_TensorHandle* value);

/* The variance of floating-point numbers over `axes`, or with `root` their standard deviation. The
 * squares are divided by their number less `ddof`. */
TF_CAPI_EXPORT Capstan_Result Capstan_Variance(Capstan_Frame* frame, TFE_TensorHandle* tensor,
                                               TFE_TensorHandle* axes, unsigned char keep_dims,
                                               int ddof, unsigned char root);
TF_CAPI_EXPORT Capstan_Result Capstan_Softmax(Capstan_Frame* frame, TFE_TensorHandle* tensor,
                                              int axis, unsigned char logarithm);

/* The sorted values, or their int64 `positions`. Equal ones keep their order, and NaN is the
 * largest. */
TF_CAPI_EXPORT Capstan_Result Capstan_Sort(Capstan_Frame* frame, TFE_TensorHandle* tensor, int axis,
                                           unsigned char descending, unsigned char positions);
/* The first `k` values of a descending sort, and their int64 positions. */
TF_CAPI_EXPORT Capstan_TensorList* Capstan_TopK(Capstan_Frame* frame, TFE_TensorHandle* tensor,
                                                int k, int axis, TF_Status* status);

/* Ones on the diagonal, and zeros elsewhere. */
TF_CAPI_EXPORT Capstan_Result Capstan_Eye(Capstan_Frame* frame, int rows, int columns,
                                          TF_DataType dtype);
/* `count` evenly spaced floating-point numbers, of which the last is `stop`. */
TF_CAPI_EXPORT Capstan_Result Capstan_LinSpace(Capstan_Frame* frame, double start, double stop,
                                               int count, TF_DataType dtype);

#ifdef __cplusplus
}
#endif

#endif /* CAPSTAN_ARRAYS_H_ */
