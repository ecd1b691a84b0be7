#pragma once

#include <mutex>
#include <string>
#include <vector>

#include "autodiff/callback.h"
#include "ops/data/engine/pipeline.h"

// The host's part in a pass. See capstan/dataset.h.

namespace capstan::nn {

// See Capstan_InvocationAttach.
void AttachCallback(Invocation& invocation, Ref<const Callback> callback);

// The host's exceptions of one pass. A thread that works ahead may meet one long before its turn.
class HostFailures {
 public:
  void Add(const Error& error, Ref<const Callback> rethrow);
  // If the host caused the error, this has it throw again, on this thread.
  void RethrowCauseOf(const Error& error);

 private:
  std::mutex mutex_;
  std::vector<std::pair<std::string, Ref<const Callback>>> failures_;
};

// Has the host start the threads. A runtime cannot stop ours for its collector, since they take no
// signals, and a JVM would have to adopt one for each call.
data::ThreadStarter StarterOf(const Ref<const Callback>& start_thread);
void RunJob(int64_t ticket);

}  // namespace capstan::nn
