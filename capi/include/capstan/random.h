/* Random tensors and initial weights. Inside a trace, each call of the function draws afresh. */
#ifndef CAPSTAN_RANDOM_H_
#define CAPSTAN_RANDOM_H_

#include "capstan/call.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Restarts the process-wide stream. Everything here draws from it, and so do dropout and any random
 * op whose two seeds are 0. The same draws in the same order then repeat exactly, whatever the
 * thread count. Without this call the stream differs from run to run. */
TF_CAPI_EXPORT void Capstan_SetRandomSeed(int64_t seed, TF_Status* status);

/* Floating-point numbers from `low` up to `high`. */
TF_CAPI_EXPORT Capstan_Result Capstan_RandomUniform(Capstan_Frame* frame, TF_DataType dtype,
                                                    const int64_t* dims, int num_dims, double low,
                                                    double high);
/* If `truncated`, numbers two standard deviations or more from the mean are drawn again. */
TF_CAPI_EXPORT Capstan_Result Capstan_RandomNormal(Capstan_Frame* frame, TF_DataType dtype,
                                                   const int64_t* dims, int num_dims, double mean,
                                                   double stddev, unsigned char truncated);
/* int32 or int64 numbers in [low, high). */
TF_CAPI_EXPORT Capstan_Result Capstan_RandomIntegers(Capstan_Frame* frame, TF_DataType dtype,
                                                     const int64_t* dims, int num_dims, int64_t low,
                                                     int64_t high);
/* The int32 numbers from 0 to count - 1, shuffled. */
TF_CAPI_EXPORT Capstan_Result Capstan_RandomPermutation(Capstan_Frame* frame, int count);

/* By one of Keras's initializers, such as "glorot_uniform". The last two dimensions are a weight's
 * inputs and outputs, and any before them its window. */
TF_CAPI_EXPORT Capstan_Result Capstan_InitialValue(Capstan_Frame* frame, const char* initializer,
                                                   TF_DataType dtype, const int64_t* dims,
                                                   int num_dims);

#ifdef __cplusplus
}
#endif

#endif /* CAPSTAN_RANDOM_H_ */
