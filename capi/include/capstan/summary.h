/* Scalars, histograms and text for TensorBoard. */
#ifndef CAPSTAN_SUMMARY_H_
#define CAPSTAN_SUMMARY_H_

#include "capstan/tensor.h"

#ifdef __cplusplus
extern "C" {
#endif

/* One event file. Any number of threads may write to it. */
typedef struct Capstan_SummaryWriter Capstan_SummaryWriter;

/* Starts a new file in `directory`, which is created if need be. Of ranks that share one, all but
 * the lowest have their files moved to rank_N under it. */
TF_CAPI_EXPORT Capstan_SummaryWriter* Capstan_NewSummaryWriter(const char* directory,
                                                               TF_Status* status);
TF_CAPI_EXPORT TF_Buffer* Capstan_SummaryWriterPath(Capstan_SummaryWriter* writer,
                                                    TF_Status* status);
/* Sets the step of summaries that give none: an integer scalar, or a variable that holds one and
 * is read at each write. NULL unsets it. */
TF_CAPI_EXPORT void Capstan_SummaryWriterSetStep(Capstan_SummaryWriter* writer,
                                                 TFE_TensorHandle* step, TF_Status* status);
/* Readers see each summary as soon as it is written. This also waits for the disk. */
TF_CAPI_EXPORT void Capstan_SummaryWriterFlush(Capstan_SummaryWriter* writer, TF_Status* status);
/* Writing afterwards is an error. Closing again is not. */
TF_CAPI_EXPORT void Capstan_SummaryWriterClose(Capstan_SummaryWriter* writer, TF_Status* status);
/* The file stays open while a frame or a traced function refers to it, unless it was closed. */
TF_CAPI_EXPORT void Capstan_DeleteSummaryWriter(Capstan_SummaryWriter* writer);

/* Returns `frame` with `writer` as its default writer, or with none if `writer` is NULL. */
TF_CAPI_EXPORT Capstan_Frame* Capstan_FrameWithSummaryWriter(Capstan_Frame* frame,
                                                             Capstan_SummaryWriter* writer);

/* These write one summary, or add that to the frame's trace. No gradient passes through them.
 *
 * A NULL `writer` means the default writer, and with none nothing is written. A NULL `step` means
 * the writer's step, and with none the write fails. A traced function looks both up each time it
 * runs. `value` and `step` may be variables. `description` is Markdown, and may be NULL. */
TF_CAPI_EXPORT void Capstan_WriteScalar(Capstan_Frame* frame, Capstan_SummaryWriter* writer,
                                        const char* tag, TFE_TensorHandle* value,
                                        TFE_TensorHandle* step, const char* description,
                                        TF_Status* status);
/* TensorBoard's own default is 30 buckets. NaNs and infinities are not counted. */
TF_CAPI_EXPORT void Capstan_WriteHistogram(Capstan_Frame* frame, Capstan_SummaryWriter* writer,
                                           const char* tag, TFE_TensorHandle* value,
                                           TFE_TensorHandle* step, int num_buckets,
                                           const char* description, TF_Status* status);
/* `value` is a string tensor: a scalar, or a table of rank 1 or 2. */
TF_CAPI_EXPORT void Capstan_WriteText(Capstan_Frame* frame, Capstan_SummaryWriter* writer,
                                      const char* tag, TFE_TensorHandle* value,
                                      TFE_TensorHandle* step, const char* description,
                                      TF_Status* status);

#ifdef __cplusplus
}
#endif

#endif /* CAPSTAN_SUMMARY_H_ */
