#include <algorithm>
#include <new>

#include "abi/tensorflow/eager/devices.h"
#include "abi/tensorflow/graph/graph_handles.h"
#include "abi/tensors.h"
#include "capstan/graph.h"

using namespace capstan;
using namespace capstan::abi;

namespace {

// Some clients free a fetched tensor's strings themselves, which must not empty a graph's constant.
std::unique_ptr<TF_Tensor> Fetched(Tensor value) {
  if (!kHandle.Contains(value.dtype()) && !value.IsUnique()) value = value.Clone();
  return std::make_unique<TF_Tensor>(TF_Tensor{std::move(value)});
}

}  // namespace

TF_SessionOptions* TF_NewSessionOptions() { return new (std::nothrow) TF_SessionOptions; }

void TF_DeleteSessionOptions(TF_SessionOptions* options) { delete options; }

void TF_SetTarget(TF_SessionOptions* options, const char* target) {
  Guard(nullptr, [&] { Require(options, "options").target = RequireText(target, "the target"); });
}

void TF_SetConfig(TF_SessionOptions* options, const void* proto, size_t proto_len,
                  TF_Status* status) {
  Guard(status, [&] {
    Require(options, "options");
    CheckConfig(proto, proto_len);
  });
}

TF_Session* TF_NewSession(TF_Graph* graph, const TF_SessionOptions* opts, TF_Status* status) {
  return Guard(status, [&] {
    if (opts != nullptr && !opts->target.empty()) {
      Fail(Code::kUnimplemented, "a session runs in this process only, not at '{}'", opts->target);
    }
    return New<TF_Session>(Ref<const DefGraph>(&Require(graph, "the graph"))).Detach();
  });
}

void TF_SessionRun(TF_Session* session, const TF_Buffer*, const TF_Output* inputs,
                   TF_Tensor* const* input_values, int ninputs, const TF_Output* outputs,
                   TF_Tensor** output_values, int noutputs, const TF_Operation* const* target_opers,
                   int ntargets, TF_Buffer*, TF_Status* status) {
  Guard(status, [&] {
    std::ranges::fill(RequireArray(output_values, noutputs, "output_values"), nullptr);
    const DefGraph& graph = Require(session, "the session").graph();
    const RunSpec spec{EndpointsOf(inputs, ninputs, "inputs"),
                       EndpointsOf(outputs, noutputs, "outputs"),
                       NodesOf(graph, target_opers, ntargets, "target_opers")};
    Tensors feeds;
    for (const TF_Tensor* value : RequireArray(input_values, ninputs, "input_values")) {
      feeds.push_back(Require(value, "a tensor to feed").tensor);
    }
    SmallVector<std::unique_ptr<TF_Tensor>, 4> fetched;
    for (Tensor& value : session->Run(spec, feeds)) fetched.push_back(Fetched(std::move(value)));
    for (int i = 0; i < noutputs; ++i) output_values[i] = fetched[i].release();
  });
}

void Capstan_GraphCheckFeed(TF_Graph* graph, TF_Output output, TF_Tensor* value,
                            TF_Status* status) {
  Guard(status, [&] {
    const Tensor wanted = Require(graph, "the graph").TensorOf(EndpointOf(output));
    const Tensor& fed = Require(value, "the tensor to feed").tensor;
    Check(wanted.shape().IsCompatibleWith(fed.shape()), "'{}' is {}, so it cannot be fed {}",
          wanted.symbol()->name, wanted, fed);
  });
}

void TF_CloseSession(TF_Session* session, TF_Status* status) {
  Guard(status, [&] { Require(session, "the session").Close(); });
}

void TF_DeleteSession(TF_Session* session, TF_Status* status) {
  Guard(status, [&] {
    if (session != nullptr) session->Release();
  });
}

TF_DeviceList* TF_SessionListDevices(TF_Session* session, TF_Status* status) {
  return Guard(status, [&] {
    Require(session, "the session");
    return ListDevices();
  });
}
