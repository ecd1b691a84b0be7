/* Faster products with fewer digits. */
#ifndef CAPSTAN_PRECISION_H_
#define CAPSTAN_PRECISION_H_

#include "capstan/frame.h"

#ifdef __cplusplus
extern "C" {
#endif

/* If `enabled`, the float32 matrix products and convolutions that run under the result may round
 * their factors to bfloat16. Weights, sums and results stay float32. It is read when an op runs, so
 * it is no part of a trace or of a saved model. TF_SessionRun heeds the thread's frame. */
TF_CAPI_EXPORT Capstan_Frame* Capstan_FrameWithBfloat16Products(Capstan_Frame* frame,
                                                                unsigned char enabled);
/* Whether this processor has the instructions for that. If not, it changes nothing. */
TF_CAPI_EXPORT unsigned char Capstan_HasBfloat16Products(void);

#ifdef __cplusplus
}
#endif

#endif /* CAPSTAN_PRECISION_H_ */
