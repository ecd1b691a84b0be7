#include "autodiff/callback.h"

#include "platform/threads.h"
#include "runtime/cancellation.h"

namespace capstan {
namespace {

class LambdaCallback final : public Callback {
 public:
  explicit LambdaCallback(std::function<void(Invocation&)> body) : body_(std::move(body)) {}

 private:
  void Run(Invocation& invocation) const override { body_(invocation); }

  std::function<void(Invocation&)> body_;
};

}  // namespace

void Callback::Invoke(Invocation& invocation) const {
  RequireStackRoom();
  StopCheck(invocation.frame).Before();
  const FrameScope scope(invocation.frame);
  Run(invocation);
}

Tensors Callback::Call(const Frame& frame, TensorSpan inputs, const char* role) const {
  Invocation invocation{frame, Tensors(inputs.begin(), inputs.end())};
  Invoke(invocation);
  for (size_t i = 0; i < invocation.results.size(); ++i) {
    Check(static_cast<bool>(invocation.results[i]), "result {} of {} is null", i, role);
  }
  return std::move(invocation.results);
}

Ref<const Callback> NewCallback(std::function<void(Invocation&)> body) {
  return New<LambdaCallback>(std::move(body));
}

void RequireStackRoom() {
  // Enough for one more level of the host's code or of a kernel, and for unwinding.
  constexpr size_t kReserve = size_t{160} << 10;
  if (StackRemaining() < kReserve) {
    Fail(Code::kResourceExhausted,
         "calls are nested too deeply for this thread's stack; is a function recursing for ever?");
  }
}

}  // namespace capstan
