#include "capstan/runtime.h"

#include "abi/boundary.h"
#include "compiler/run.h"
#include "core/allocator.h"
#include "core/log.h"
#include "cpu/threads/parallel.h"

using namespace capstan;
using namespace capstan::abi;

namespace {

class HostLogSink final : public LogSink {
 public:
  HostLogSink(Capstan_LogFn function, void* payload, Capstan_ReleaseFn release)
      : function_(function), payload_(payload), release_(release) {}
  ~HostLogSink() override {
    if (release_ != nullptr) release_(payload_);
  }

  void Write(LogLevel level, const std::string& message) const override {
    function_(payload_, static_cast<Capstan_LogLevel>(level), message.c_str());
  }

 private:
  Capstan_LogFn function_;
  void* payload_;
  Capstan_ReleaseFn release_;
};

}  // namespace

const char* Capstan_Version() { return CAPSTAN_VERSION; }

void Capstan_SetThreadCount(int count, TF_Status* status) {
  Guard(status, [&] { cpu::SetThreadCount(count); });
}

int Capstan_ThreadCount() {
  return Guard(nullptr, [] { return cpu::ThreadCount(); });
}

int64_t Capstan_LiveHandles() { return GetMemoryStats().live_handles; }

int64_t Capstan_LiveBytes() { return GetMemoryStats().live_bytes; }

int64_t Capstan_PooledBytes() { return GetMemoryStats().pooled_bytes; }

void Capstan_TrimPool() { TrimPool(); }

void Capstan_SetOptimization(Capstan_Optimization when, TF_Status* status) {
  Guard(status, [&] {
    const int choice = when;
    Check(choice >= 0 && choice <= CAPSTAN_OPTIMIZATION_ALWAYS, "{} is not a Capstan_Optimization",
          choice);
    SetCompilation(static_cast<Compilation>(choice));
  });
}

Capstan_Optimization Capstan_GetOptimization(TF_Status* status) {
  return Guard(status, [] { return static_cast<Capstan_Optimization>(GetCompilation()); });
}

void Capstan_SetLogCallback(Capstan_LogFn function, void* payload, Capstan_ReleaseFn release) {
  Guard(nullptr, [&] {
    SetLogSink(function != nullptr ? New<HostLogSink>(function, payload, release) : nullptr);
  });
}
