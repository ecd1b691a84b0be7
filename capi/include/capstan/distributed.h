/* Training on several processes, which mpirun or srun starts. Without a launcher a program is the
 * only rank, and needs no MPI.
 *
 * The first call joins the other ranks, or fails and says why: with TF_FAILED_PRECONDITION if MPI
 * is missing or does not go with the launcher, and with TF_UNAVAILABLE if it cannot start.
 *
 * Every rank must make the same calls from this file in the same order, from one thread at a time.
 * Ranks that differ in a call, a dtype or a shape all get TF_INVALID_ARGUMENT, and can go on. */
#ifndef CAPSTAN_DISTRIBUTED_H_
#define CAPSTAN_DISTRIBUTED_H_

#include "capstan/call.h"
#include "capstan/optimizer.h"

#ifdef __cplusplus
extern "C" {
#endif

/* This process's number, from 0, and the number of processes. After the first call from this file,
 * any rank may ask for these on its own. */
TF_CAPI_EXPORT int Capstan_DistributedRank(TF_Status* status);
TF_CAPI_EXPORT int Capstan_DistributedSize(TF_Status* status);

/* How long this rank waits for the others, in joining too. Then the call fails with
 * TF_DEADLINE_EXCEEDED, as do all later ones that need the others. The environment variable
 * CAPSTAN_DISTRIBUTED_TIMEOUT gives the first value, or else it is 1800. INFINITY waits for ever.
 * These two do not join, and any rank may call them on its own. */
TF_CAPI_EXPORT void Capstan_SetDistributedTimeout(double seconds, TF_Status* status);
TF_CAPI_EXPORT double Capstan_DistributedTimeout(TF_Status* status);

typedef enum Capstan_Combination {
  CAPSTAN_COMBINATION_SUM = 0,
  CAPSTAN_COMBINATION_MEAN = 1, /* Not for integers. */
  CAPSTAN_COMBINATION_MIN = 2,  /* These two are not for complex numbers. */
  CAPSTAN_COMBINATION_MAX = 3
} Capstan_Combination;

/* These four run, or are added to the frame's trace. Their gradients are those of the sum of all
 * ranks' targets, and are collectives too, so every rank must take them. */

/* Combines the ranks' numbers, element by element. */
TF_CAPI_EXPORT Capstan_Result Capstan_AllReduce(Capstan_Frame* frame, TFE_TensorHandle* value,
                                                Capstan_Combination combination);
/* The numbers or bools of rank `root`. The others' give only the dtype and the shape. */
TF_CAPI_EXPORT Capstan_Result Capstan_Broadcast(Capstan_Frame* frame, TFE_TensorHandle* value,
                                                int root);
/* Joins the ranks' numbers or bools along the first axis, whose length may differ between them.
 * Scalars make a vector. */
TF_CAPI_EXPORT Capstan_Result Capstan_AllGather(Capstan_Frame* frame, TFE_TensorHandle* value);
/* Waits for every rank. */
TF_CAPI_EXPORT void Capstan_Barrier(Capstan_Frame* frame, TF_Status* status);

/* Gives `variables` the values that they have on rank `root`, at once even during a trace. */
TF_CAPI_EXPORT void Capstan_BroadcastVariables(TFE_TensorHandle** variables, int num_variables,
                                               int root, TF_Status* status);

/* Gives `variables` and the optimizer's state rank 0's values, and makes each later step use the
 * mean of all ranks' gradients. A NULL gradient counts as zeros, unless it is NULL on every rank.
 * A step refuses variables that were never listed here, since they could differ between ranks.
 * Call this before tracing a step. It may be called again, as after a restore on rank 0 alone. */
TF_CAPI_EXPORT void Capstan_OptimizerDistribute(Capstan_Optimizer* optimizer,
                                                TFE_TensorHandle** variables, int num_variables,
                                                TF_Status* status);

/* This rank's int32 share of the numbers from 0 to count - 1, which are dealt out in turn, in order
 * or as rank 0 shuffles them. In order, each number is dealt once, so shares may differ in length
 * by one, and may be empty. Shuffled shares are equally long, so that the ranks take the same
 * number of steps, and count % size numbers sit out. */
TF_CAPI_EXPORT TFE_TensorHandle* Capstan_ShardIndices(int count, unsigned char shuffle,
                                                      TF_Status* status);

#ifdef __cplusplus
}
#endif

#endif /* CAPSTAN_DISTRIBUTED_H_ */
