#include <new>

#include "abi/frames.h"
#include "abi/tensorflow/eager/devices.h"
#include "abi/tensorflow/eager/eager_op.h"
#include "abi/tensors.h"
#include "core/background.h"
#include "tensorflow/c/eager/c_api_experimental.h"

using namespace capstan;
using namespace capstan::abi;

struct TFE_ContextOptions {
  int64_t timeout_ms = 0;
};
struct TFE_Executor {};

const char* TF_Version() { return "2.19.1"; }

TFE_ContextOptions* TFE_NewContextOptions() { return new (std::nothrow) TFE_ContextOptions; }

void TFE_DeleteContextOptions(TFE_ContextOptions* options) { delete options; }

void TFE_ContextOptionsSetConfig(TFE_ContextOptions* options, const void* proto, size_t proto_len,
                                 TF_Status* status) {
  Guard(status, [&] {
    Require(options, "options");
    options->timeout_ms = TimeoutInConfig(proto, proto_len);
  });
}

void TFE_ContextOptionsSetAsync(TFE_ContextOptions*, unsigned char) {}

void TFE_ContextOptionsSetDevicePlacementPolicy(TFE_ContextOptions*,
                                                TFE_ContextDevicePlacementPolicy) {}

TFE_Context* TFE_NewContext(const TFE_ContextOptions* opts, TF_Status* status) {
  return Guard(status, [&] {
    Ref<TFE_Context> context = New<TFE_Context>();
    if (opts != nullptr) context->timeout_ms = opts->timeout_ms;
    return context.Detach();
  });
}

void TFE_DeleteContext(TFE_Context* ctx) {
  if (ctx != nullptr) ctx->Release();
  MakePostponedHostCalls();
}

TF_DeviceList* TFE_ContextListDevices(TFE_Context* ctx, TF_Status* status) {
  return Guard(status, [&] {
    Require(ctx, "the context");
    return ListDevices();
  });
}

void TFE_ContextClearCaches(TFE_Context* ctx) {
  Guard(nullptr, [&] { Require(ctx, "the context").caches.Clear(); });
}

void TFE_ContextStartStep(TFE_Context*) {
  Guard(nullptr, [] { StartThreadStep(); });
}

void TFE_ContextEndStep(TFE_Context*) {
  Guard(nullptr, [] { EndThreadStep(); });
}

void TFE_ContextSetLogDevicePlacement(TFE_Context* ctx, unsigned char, TF_Status* status) {
  Guard(status, [&] { Require(ctx, "the context"); });
}

TFE_Executor* TFE_ContextGetExecutorForThread(TFE_Context*) {
  return new (std::nothrow) TFE_Executor;
}

void TFE_ExecutorWaitForAllPendingNodes(TFE_Executor* executor, TF_Status* status) {
  Guard(status, [&] { Require(executor, "the executor"); });
}

void TFE_DeleteExecutor(TFE_Executor* executor) { delete executor; }
