/* Ambient state as a value. */
#ifndef CAPSTAN_FRAME_H_
#define CAPSTAN_FRAME_H_

#include "capstan/tape.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The tapes, trace, step, summary writer and cancellation that a call runs under. A frame never
 * changes; NULL is the empty one. A binding keeps its current frame in its own context-local
 * storage and passes it with each call, so nothing depends on which thread a call arrives on. A
 * frame stays valid after its tapes are stopped or deleted.
 *
 * An op may run under a frame that lacks a tape or trace which is open elsewhere. If its result
 * then makes a gradient incomplete, or freezes a variable into a trace, that is
 * TF_FAILED_PRECONDITION. Capstan_FrameWithoutTape and Capstan_EagerFrame say that it is meant. */
typedef struct Capstan_Frame Capstan_Frame;

/* What TFE_Execute runs under on this thread, or inside a callback the callback's frame. */
TF_CAPI_EXPORT Capstan_Frame* Capstan_ThreadFrame(void);
/* Replaces that frame. With another thread's, this one joins its tapes and its trace. */
TF_CAPI_EXPORT void Capstan_SetThreadFrame(Capstan_Frame* frame);
TF_CAPI_EXPORT Capstan_Frame* Capstan_CopyFrame(Capstan_Frame* frame);
/* Starts `tape` (see Capstan_NewTape), or restarts it, and returns `frame` with it added. */
TF_CAPI_EXPORT Capstan_Frame* Capstan_FrameWithTape(Capstan_Frame* frame, TFE_Tape* tape);
/* Pauses one tape, or all of them if `tape` is NULL, for calls made under the result. */
TF_CAPI_EXPORT Capstan_Frame* Capstan_FrameWithoutTape(Capstan_Frame* frame, TFE_Tape* tape);
/* No trace and no tapes: ops run at once. For making variables while a function is being traced. */
TF_CAPI_EXPORT Capstan_Frame* Capstan_EagerFrame(Capstan_Frame* frame);
TF_CAPI_EXPORT unsigned char Capstan_FrameIsTracing(Capstan_Frame* frame);
/* Whether it has a running tape that was started outside any trace. */
TF_CAPI_EXPORT unsigned char Capstan_FrameIsRecording(Capstan_Frame* frame);
TF_CAPI_EXPORT void Capstan_DeleteFrame(Capstan_Frame* frame);

#ifdef __cplusplus
}
#endif

#endif /* CAPSTAN_FRAME_H_ */
