/* Datasets: sequences of elements, each of which is one tensor or more.
 *
 * A dataset never changes. Each step gives a new one, and reads no element. It is *indexed* if it
 * can be read in any order, as tensors, arrays and image folders can. Steps that choose and order
 * the elements of such a dataset do so before any is loaded. */
#ifndef CAPSTAN_DATASET_H_
#define CAPSTAN_DATASET_H_

#include "capstan/callback.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct Capstan_Dataset Capstan_Dataset;

/* The rows of tensors that have equally many. */
TF_CAPI_EXPORT Capstan_Dataset* Capstan_DatasetFromTensors(TFE_TensorHandle** tensors,
                                                           int num_tensors, TF_Status* status);
/* Each pass calls `open`, which attaches a callback that returns the next element, or no tensors at
 * the end. It may attach a second, which is called when the pass is over. A pass that finds no
 * elements, where an earlier one found some, is TF_FAILED_PRECONDITION. */
TF_CAPI_EXPORT Capstan_Dataset* Capstan_DatasetFromCallback(Capstan_Callback* open,
                                                            TF_Status* status);
TF_CAPI_EXPORT void Capstan_DeleteDataset(Capstan_Dataset* dataset);

/* The number of elements: -1 if they are endless, and -2 if only reading them can tell. */
TF_CAPI_EXPORT int64_t Capstan_DatasetCount(Capstan_Dataset* dataset);

/* With 0 `threads`, the function runs on the thread that asks for the element. With -1 there is one
 * for each core. The order is kept. What a dataset's callbacks draw from the process's random
 * stream follows from the pass and the element. For `start_thread`, see Capstan_RunJob. */
TF_CAPI_EXPORT Capstan_Dataset* Capstan_DatasetMap(Capstan_Dataset* dataset,
                                                   Capstan_Callback* function, int threads,
                                                   Capstan_Callback* start_thread,
                                                   TF_Status* status);
/* `predicate` returns a bool scalar. */
TF_CAPI_EXPORT Capstan_Dataset* Capstan_DatasetFilter(Capstan_Dataset* dataset,
                                                      Capstan_Callback* predicate,
                                                      TF_Status* status);
/* A new order for each pass. One that is not indexed is mixed in a buffer of `buffer_size`
 * elements, where 0 is 100,000 or 128 MiB, whichever is less. */
TF_CAPI_EXPORT Capstan_Dataset* Capstan_DatasetShuffle(Capstan_Dataset* dataset,
                                                       unsigned char has_seed, int64_t seed,
                                                       int64_t buffer_size, TF_Status* status);
TF_CAPI_EXPORT Capstan_Dataset* Capstan_DatasetBatch(Capstan_Dataset* dataset, int64_t size,
                                                     unsigned char drop_remainder,
                                                     TF_Status* status);
/* Pads each component to the largest shape in its batch. Each list is empty, or has an item for
 * each component: the value to pad with, and the length of the first axis or -1. */
TF_CAPI_EXPORT Capstan_Dataset* Capstan_DatasetPaddedBatch(Capstan_Dataset* dataset, int64_t size,
                                                           unsigned char drop_remainder,
                                                           const double* paddings, int num_paddings,
                                                           const int64_t* lengths, int num_lengths,
                                                           TF_Status* status);
/* Keeps the elements once they have been read: in memory, and past that on disk. */
TF_CAPI_EXPORT Capstan_Dataset* Capstan_DatasetCache(Capstan_Dataset* dataset, TF_Status* status);
/* Runs the earlier steps on another thread, `count` elements ahead. 0 leaves that to the library.
 */
TF_CAPI_EXPORT Capstan_Dataset* Capstan_DatasetPrefetch(Capstan_Dataset* dataset, int64_t count,
                                                        Capstan_Callback* start_thread,
                                                        TF_Status* status);
TF_CAPI_EXPORT Capstan_Dataset* Capstan_DatasetTake(Capstan_Dataset* dataset, int64_t count,
                                                    TF_Status* status);
/* It fails after a shuffle that is not repeated, since each pass would skip other elements. */
TF_CAPI_EXPORT Capstan_Dataset* Capstan_DatasetSkip(Capstan_Dataset* dataset, int64_t count,
                                                    TF_Status* status);
/* -1 times is for ever. */
TF_CAPI_EXPORT Capstan_Dataset* Capstan_DatasetRepeat(Capstan_Dataset* dataset, int64_t times,
                                                      TF_Status* status);
/* Of every `count` elements, number `index`. */
TF_CAPI_EXPORT Capstan_Dataset* Capstan_DatasetShard(Capstan_Dataset* dataset, int64_t count,
                                                     int64_t index, TF_Status* status);
/* The validation part, which is that fraction of the elements, or else the rest. With one fraction
 * and seed the two never share an element. */
TF_CAPI_EXPORT Capstan_Dataset* Capstan_DatasetSplit(Capstan_Dataset* dataset, double fraction,
                                                     int64_t seed, unsigned char validation,
                                                     TF_Status* status);
/* The components of both, until either ends. */
TF_CAPI_EXPORT Capstan_Dataset* Capstan_DatasetZip(Capstan_Dataset* first, Capstan_Dataset* second,
                                                   TF_Status* status);

/* One pass over a dataset. Deleting it waits for its threads. */
typedef struct Capstan_Pass Capstan_Pass;

TF_CAPI_EXPORT Capstan_Pass* Capstan_NewPass(Capstan_Dataset* dataset, TF_Status* status);
/* The next element, or an empty list at the end. Of `frame` it heeds only the cancellation, after
 * which the pass can go on. Any other error ends the pass. */
TF_CAPI_EXPORT Capstan_TensorList* Capstan_PassNext(Capstan_Frame* frame, Capstan_Pass* pass,
                                                    TF_Status* status);
TF_CAPI_EXPORT void Capstan_DeletePass(Capstan_Pass* pass);

/* In a dataset's callback: hands the library another one. A callback that fails may attach one that
 * throws its exception again. That is called on the thread that asks for the failed element. */
TF_CAPI_EXPORT void Capstan_InvocationAttach(Capstan_Invocation* invocation,
                                             Capstan_Callback* callback);
/* If `start_thread` is NULL, callbacks that work ahead run on the library's threads. Otherwise it
 * gets a ticket, an int64 scalar, and must either fail or start a thread that calls this and ends.
 */
TF_CAPI_EXPORT void Capstan_RunJob(int64_t ticket);

#ifdef __cplusplus
}
#endif

#endif /* CAPSTAN_DATASET_H_ */
