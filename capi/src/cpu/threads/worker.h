#pragma once

#include <atomic>
#include <cstdint>

namespace capstan::cpu {

// Two cache lines, since processors fetch them in pairs.
inline constexpr size_t kFalseSharingBytes = 128;

// A thread of the pool. One caller at a time hires it, offers it a task and dismisses it. A caller
// never waits for a worker that has not begun, so a worker that gets no core delays nobody.
class Worker {
 public:
  using Task = void (*)(void* job, int seat) noexcept;

  // Null if the system has no thread to give. A worker lasts as long as the process.
  static Worker* Start() noexcept;

  bool TryHire() {
    return !hired_.load(std::memory_order_relaxed) &&
           !hired_.exchange(true, std::memory_order_acquire);
  }
  void Offer(Task task, void* job, int seat);
  // Takes the offer back, or waits for the task to end if it has begun.
  void Dismiss();

 private:
  enum Phase : int32_t { kWatching, kAsleep, kOffered, kWorking, kAwaited };

  Worker() = default;
  [[noreturn]] void Serve();
  bool Move(int32_t from, Phase to) { return phase_.compare_exchange_strong(from, to); }

  alignas(kFalseSharingBytes) std::atomic<bool> hired_ = false;
  alignas(kFalseSharingBytes) std::atomic<int32_t> phase_ = kWatching;
  Task task_ = nullptr;
  void* job_ = nullptr;
  int seat_ = 0;
};

}  // namespace capstan::cpu
