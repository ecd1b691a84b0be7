#include "cpu/threads/worker.h"

#include <cfenv>
#include <chrono>
#include <new>

#include "cpu/threads/spin.h"
#include "platform/threads.h"

namespace capstan::cpu {
namespace {

using std::chrono::microseconds;

// Waking a thread takes tens of microseconds, so a worker watches for the next op of a step.
constexpr microseconds kWatchTime{200};

}  // namespace

Worker* Worker::Start() noexcept {
  auto* const worker = new (std::nothrow) Worker;
  if (worker == nullptr) return nullptr;
  const auto serve = [](void* self) -> void* { static_cast<Worker*>(self)->Serve(); };
  if (!StartThread(serve, worker)) {
    delete worker;
    return nullptr;
  }
  return worker;
}

void Worker::Offer(Task task, void* job, int seat) {
  task_ = task;
  job_ = job;
  seat_ = seat;
  if (phase_.exchange(kOffered) == kAsleep) WakeAll(phase_);
}

void Worker::Dismiss() {
  const auto is_done = [this] { return phase_.load(std::memory_order_acquire) != kWorking; };
  if (!Move(kOffered, kWatching) && !SpinUntil(is_done, kPatience) && Move(kWorking, kAwaited)) {
    SleepWhile(phase_, kAwaited);
  }
  hired_.store(false, std::memory_order_release);
}

void Worker::Serve() {
  NameThisThread("capstan");
  std::fesetenv(FE_DFL_ENV);
  const auto has_offer = [this] { return phase_.load(std::memory_order_relaxed) == kOffered; };
  while (true) {
    if (!SpinUntil(has_offer, kWatchTime) && Move(kWatching, kAsleep)) SleepWhile(phase_, kAsleep);
    if (!Move(kOffered, kWorking)) continue;
    task_(job_, seat_);
    if (phase_.exchange(kWatching) == kAwaited) WakeAll(phase_);
  }
}

}  // namespace capstan::cpu
