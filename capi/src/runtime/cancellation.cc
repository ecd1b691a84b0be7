#include "runtime/cancellation.h"

#include "core/background.h"
#include "runtime/waiting.h"

namespace capstan {
namespace {

class Both final : public Cancellation {
 public:
  Both(Ref<const Cancellation> first, Ref<const Cancellation> second)
      : first_(std::move(first)), second_(std::move(second)) {}

  void Check() const override {
    first_->Check();
    second_->Check();
  }

 private:
  const Ref<const Cancellation> first_;
  const Ref<const Cancellation> second_;
};

void HeedInterrupt() {
  const InterruptPoll poll = interrupt_poll;
  if (poll != nullptr && !IsBackgroundThread() && poll() != 0) {
    Fail(Code::kCancelled, "the thread was interrupted");
  }
}

}  // namespace

void CheckStopNow(const Frame& frame) {
  if (frame.cancellation) frame.cancellation->Check();
  HeedInterrupt();
}

StopSource::StopSource(int64_t timeout_ms) : timeout_ms_(timeout_ms) {}

void StopSource::Check() const {
  if (cancelled_.load(std::memory_order_relaxed)) Fail(Code::kCancelled, "the call was cancelled");
  if (timeout_ms_ <= 0) return;
  const auto elapsed = std::chrono::steady_clock::now() - start_;
  if (std::chrono::duration_cast<std::chrono::milliseconds>(elapsed).count() >= timeout_ms_) {
    Fail(Code::kDeadlineExceeded, "the call did not finish within {} ms", timeout_ms_);
  }
}

Ref<const Cancellation> Either(Ref<const Cancellation> first, Ref<const Cancellation> second) {
  if (!first) return second;
  if (!second) return first;
  return New<Both>(std::move(first), std::move(second));
}

Ref<const Cancellation> WithTimeout(Ref<const Cancellation> outer, int64_t timeout_ms) {
  if (timeout_ms <= 0) return outer;
  return Either(std::move(outer), New<StopSource>(timeout_ms));
}

int64_t& StopCheck::WorkUntilPoll() {
  thread_local int64_t work = 0;
  return work;
}

void StopCheck::AskHost() const {
  // With no work left, the next call on an interrupted thread stops at once too.
  *work_left_ = 0;
  HeedInterrupt();
  *work_left_ = kWorkBetweenPolls;
}

}  // namespace capstan
