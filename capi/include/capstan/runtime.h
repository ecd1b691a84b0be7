/* Process-wide settings and counters. */
#ifndef CAPSTAN_RUNTIME_H_
#define CAPSTAN_RUNTIME_H_

#include "capstan/callback.h"
#include "tensorflow/c/tf_buffer.h"
#include "tensorflow/c/tf_status.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Capstan's own version. TF_Version gives that of the TensorFlow ABI. The text is static. */
TF_CAPI_EXPORT const char* Capstan_Version(void);

/* How many threads one op may use. 0 restores the default: the cores that the process may use. */
TF_CAPI_EXPORT void Capstan_SetThreadCount(int count, TF_Status* status);
TF_CAPI_EXPORT int Capstan_ThreadCount(void);

/* The tensors that are alive, those held by tapes and variables included, and their bytes. */
TF_CAPI_EXPORT int64_t Capstan_LiveHandles(void);
TF_CAPI_EXPORT int64_t Capstan_LiveBytes(void);
/* Freed memory that is kept for reuse, and a way to give it back to the system. */
TF_CAPI_EXPORT int64_t Capstan_PooledBytes(void);
TF_CAPI_EXPORT void Capstan_TrimPool(void);

/* When a function's plan is optimised. Results may differ by rounding. The environment variable
 * CAPSTAN_OPTIMIZE, set to `never` or `always`, gives the first value. */
typedef enum Capstan_Optimization {
  CAPSTAN_OPTIMIZATION_WHEN_REUSED = 0, /* For its second run, or with jit_compile its first. */
  CAPSTAN_OPTIMIZATION_NEVER = 1,
  CAPSTAN_OPTIMIZATION_ALWAYS = 2 /* For its first run. This is the default. */
} Capstan_Optimization;
TF_CAPI_EXPORT void Capstan_SetOptimization(Capstan_Optimization when, TF_Status* status);
TF_CAPI_EXPORT Capstan_Optimization Capstan_GetOptimization(TF_Status* status);

typedef enum Capstan_LogLevel { CAPSTAN_LOG_INFO = 0, CAPSTAN_LOG_WARNING = 1 } Capstan_LogLevel;

/* It runs on the thread whose call caused the message, which is valid until it returns. */
typedef void (*Capstan_LogFn)(void* payload, Capstan_LogLevel level, const char* message);
/* Receives notes such as each trace of a function. With none (NULL), they are dropped. `release`
 * may be NULL; it runs once the callback has been replaced and is no longer running. */
TF_CAPI_EXPORT void Capstan_SetLogCallback(Capstan_LogFn function, void* payload,
                                           Capstan_ReleaseFn release);

/* The op table as JSON, for generators of bindings and docs. docs/c-api.md gives the format. */
TF_CAPI_EXPORT TF_Buffer* Capstan_OpTable(TF_Status* status);
/* The same for the built-in layers, losses, optimizers and schedules. */
TF_CAPI_EXPORT TF_Buffer* Capstan_Catalog(TF_Status* status);

#ifdef __cplusplus
}
#endif

#endif /* CAPSTAN_RUNTIME_H_ */
