#include <algorithm>
#include <new>

#include "abi/frames.h"
#include "abi/tensorflow/eager/devices.h"
#include "abi/tensorflow/graph/graph_handles.h"
#include "abi/tensors.h"
#include "capstan/cancellation.h"
#include "capstan/graph.h"
#include "formats/tensorflow/message.h"
#include "proto/graph.pb.h"
#include "runtime/cancellation.h"

using namespace capstan;
using namespace capstan::abi;

namespace {

// Some clients free a fetched tensor's strings themselves, which must not empty a graph's constant.
std::unique_ptr<TF_Tensor> Fetched(Tensor value) {
  if (!kHandle.Contains(value.dtype()) && !value.IsUnique()) value = value.Clone();
  return std::make_unique<TF_Tensor>(TF_Tensor{std::move(value)});
}

// A run's own limit replaces its session's.
int64_t TimeoutOf(const TF_Session& session, const TF_Buffer* run_options) {
  if (run_options == nullptr) return session.timeout_ms;
  proto::RunOptions options;
  Check(TryParseMessage(RequireBytes(run_options, "run_options"), options),
        "the RunOptions are malformed");
  return options.timeout_in_ms() > 0 ? options.timeout_in_ms() : session.timeout_ms;
}

void RunSession(const Frame& frame, TF_Session* session, const TF_Buffer* run_options,
                const TF_Output* inputs, TF_Tensor* const* input_values, int ninputs,
                const TF_Output* outputs, TF_Tensor** output_values, int noutputs,
                const TF_Operation* const* target_opers, int ntargets) {
  std::ranges::fill(RequireArray(output_values, noutputs, "output_values"), nullptr);
  const DefGraph& graph = Require(session, "the session").graph();
  Frame limited = frame;
  limited.cancellation = WithTimeout(frame.cancellation, TimeoutOf(*session, run_options));
  const RunSpec spec{EndpointsOf(inputs, ninputs, "inputs"),
                     EndpointsOf(outputs, noutputs, "outputs"),
                     NodesOf(graph, target_opers, ntargets, "target_opers")};
  Tensors feeds;
  for (const TF_Tensor* value : RequireArray(input_values, ninputs, "input_values")) {
    feeds.push_back(Require(value, "a tensor to feed").tensor);
  }
  SmallVector<std::unique_ptr<TF_Tensor>, 4> fetched;
  for (Tensor& value : session->Run(spec, feeds, limited)) {
    fetched.push_back(Fetched(std::move(value)));
  }
  for (int i = 0; i < noutputs; ++i) output_values[i] = fetched[i].release();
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
    options->timeout_ms = TimeoutInConfig(proto, proto_len);
  });
}

void Capstan_SessionOptionsSetTimeout(TF_SessionOptions* options, int64_t timeout_ms) {
  if (options != nullptr) options->timeout_ms = timeout_ms;
}

TF_Session* TF_NewSession(TF_Graph* graph, const TF_SessionOptions* opts, TF_Status* status) {
  return Guard(status, [&] {
    if (opts != nullptr && !opts->target.empty()) {
      Fail(Code::kUnimplemented, "a session runs in this process only, not at '{}'", opts->target);
    }
    Ref<TF_Session> session = New<TF_Session>(Ref<const DefGraph>(&Require(graph, "the graph")));
    if (opts != nullptr) session->timeout_ms = opts->timeout_ms;
    return session.Detach();
  });
}

void TF_SessionRun(TF_Session* session, const TF_Buffer* run_options, const TF_Output* inputs,
                   TF_Tensor* const* input_values, int ninputs, const TF_Output* outputs,
                   TF_Tensor** output_values, int noutputs, const TF_Operation* const* target_opers,
                   int ntargets, TF_Buffer*, TF_Status* status) {
  Guard(status, [&] {
    RunSession(ThreadFrame(), session, run_options, inputs, input_values, ninputs, outputs,
               output_values, noutputs, target_opers, ntargets);
  });
}

void Capstan_SessionRun(Capstan_Frame* frame, TF_Session* session, const TF_Output* inputs,
                        TF_Tensor* const* input_values, int num_inputs, const TF_Output* outputs,
                        TF_Tensor** output_values, int num_outputs,
                        const TF_Operation* const* targets, int num_targets, TF_Status* status) {
  Guard(status, [&] {
    RunSession(FrameOf(frame), session, nullptr, inputs, input_values, num_inputs, outputs,
               output_values, num_outputs, targets, num_targets);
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
