#pragma once

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <mutex>

#include "runtime/frame.h"

namespace capstan {

// As StopCheck::Before, but it always asks the host.
void CheckStopNow(const Frame& frame);

// Waits until `ready` holds. If the call is to stop first, it fails with `lock` released. Neither a
// cancellation nor the host can wake a thread, so it looks at them now and then.
template <typename Ready>
void Await(std::condition_variable& changed, std::unique_lock<std::mutex>& lock, const Frame& frame,
           const Ready& ready) {
  constexpr std::chrono::milliseconds kLongestNap{16};
  if (ready()) return;
  for (std::chrono::milliseconds nap{1}; !changed.wait_for(lock, nap, ready);
       nap = std::min(2 * nap, kLongestNap)) {
    lock.unlock();
    CheckStopNow(frame);
    lock.lock();
  }
}

}  // namespace capstan
