#pragma once

#include <atomic>
#include <chrono>

#include "runtime/frame.h"

namespace capstan {

// Stops calls once it is cancelled, on any thread, or once its time is up.
class StopSource final : public Cancellation {
 public:
  // The time counts from now. There is no limit unless it is positive.
  explicit StopSource(int64_t timeout_ms);

  void Cancel() { cancelled_.store(true, std::memory_order_relaxed); }
  void Check() const override;

 private:
  const int64_t timeout_ms_;
  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::atomic<bool> cancelled_ = false;
};

// What stops a call when either does. Each may be null.
Ref<const Cancellation> Either(Ref<const Cancellation> first, Ref<const Cancellation> second);
// `outer`, with a time limit as well if that is positive.
Ref<const Cancellation> WithTimeout(Ref<const Cancellation> outer, int64_t timeout_ms);

// Says whether the host wants the calling thread to stop. There is one for the process, or none.
using InterruptPoll = unsigned char (*)();
inline std::atomic<InterruptPoll> interrupt_poll = nullptr;

// No call stops before a constant or an op on a variable. An optimizer's writes follow each other
// with nothing else between them, so its step stays whole.
inline bool MayStopBefore(TensorSpan inputs) {
  return !inputs.empty() && inputs[0] && inputs[0].dtype() != DType::kResource;
}

// For a loop that runs ops. The host is asked only once in many small ops, or before a large one.
class StopCheck {
 public:
  explicit StopCheck(const Frame& frame) : cancellation_(frame.cancellation.get()) {
    if (interrupt_poll.load(std::memory_order_relaxed) != nullptr) work_left_ = &WorkUntilPoll();
  }

  // Fails if the call is to stop before it works on these tensors.
  void Before(TensorSpan inputs = {}) const {
    if (cancellation_ != nullptr) [[unlikely]] {
      cancellation_->Check();
    }
    if (work_left_ == nullptr) return;
    int64_t work = kWorkOfAnyOp;
    for (const Tensor& input : inputs) work += input.size();
    *work_left_ -= work;
    if (*work_left_ < 0) [[unlikely]] {
      AskHost();
    }
  }

 private:
  // In elements.
  static constexpr int64_t kWorkOfAnyOp = 1 << 13;
  static constexpr int64_t kWorkBetweenPolls = 1 << 22;

  static int64_t& WorkUntilPoll();
  void AskHost() const;

  const Cancellation* cancellation_;
  int64_t* work_left_ = nullptr;  // The thread's, since a loop's body may be one short run.
};

}  // namespace capstan
