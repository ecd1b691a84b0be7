#include "capstan/distributed.h"

#include "abi/capstan/nn/handles.h"
#include "abi/capstan/nn/training_arguments.h"
#include "distributed/job.h"
#include "distributed/timeout.h"
#include "nn/batches.h"
#include "nn/distributed.h"
#include "runtime/call.h"

using namespace capstan;
using namespace capstan::abi;

int Capstan_DistributedRank(TF_Status* status) { return Guard(status, distributed::Rank); }

int Capstan_DistributedSize(TF_Status* status) { return Guard(status, distributed::Size); }

void Capstan_SetDistributedTimeout(double seconds, TF_Status* status) {
  Guard(status, [&] { distributed::SetTimeout(seconds); });
}

double Capstan_DistributedTimeout(TF_Status* status) {
  return Guard(status, [] { return distributed::Timeout().load(); });
}

Capstan_Result Capstan_AllReduce(Capstan_Frame* frame, TFE_TensorHandle* value,
                                 Capstan_Combination combination) {
  return TensorResult(frame, [&] {
    constexpr const char* kNames[] = {"sum", "mean", "min", "max"};
    const char* name = kNames[RequireEnum(combination, CAPSTAN_COMBINATION_MAX, "combination")];
    return Call<"CapstanAllReduce">({RequireTensor(value, "value")}, {{"combination", name}});
  });
}

Capstan_Result Capstan_Broadcast(Capstan_Frame* frame, TFE_TensorHandle* value, int root) {
  return TensorResult(frame, [&] {
    return Call<"CapstanBroadcast">({RequireTensor(value, "value")}, {{"root", root}});
  });
}

Capstan_Result Capstan_AllGather(Capstan_Frame* frame, TFE_TensorHandle* value) {
  return TensorResult(frame,
                      [&] { return Call<"CapstanAllGather">({RequireTensor(value, "value")}); });
}

void Capstan_Barrier(Capstan_Frame* frame, TF_Status* status) {
  Guard(status, [&] {
    const FrameScope scope(FrameOf(frame));
    Call<"CapstanBarrier">({});
  });
}

void Capstan_BroadcastVariables(TFE_TensorHandle** variables, int num_variables, int root,
                                TF_Status* status) {
  Guard(status, [&] {
    nn::BroadcastVariables(RequireTensors(variables, num_variables, "variables"), root);
  });
}

void Capstan_OptimizerDistribute(Capstan_Optimizer* optimizer, TFE_TensorHandle** variables,
                                 int num_variables, TF_Status* status) {
  Guard(status, [&] {
    nn::DistributedSteps::Wrap(*HeldOptimizer(optimizer),
                               RequireTensors(variables, num_variables, "variables"));
  });
}

TFE_TensorHandle* Capstan_ShardIndices(int count, unsigned char shuffle, TF_Status* status) {
  return Guard(status, [&] { return ToHandle(nn::ShardIndices(count, shuffle != 0)); });
}
