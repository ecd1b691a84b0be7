#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <thread>

namespace capstan::distributed {

// Polls until `is_done()`, and returns false if `timeout` seconds pass first.
//
// MPI moves data only while it is polled, and cannot wake a sleeper. So this spins through the
// usual short wait, and then naps, with a burst of polls after each nap. It never yields: that
// hands a busy neighbour a whole time slice, whereas a thread that wakes gets its core back soon.
template <typename Poll>
bool WaitUntil(const Poll& is_done, const std::atomic<double>& timeout) {
  using Clock = std::chrono::steady_clock;
  using Seconds = std::chrono::duration<double>;
  constexpr double kSpin = 300e-6;
  constexpr double kBurst = 100e-6;
  constexpr double kShortestNap = 20e-6;
  constexpr double kLongestNap = 10e-3;
  constexpr double kLateness = 1.0 / 32;  // What a nap may add to the wait so far.

  const auto waited = [start = Clock::now()] { return Seconds(Clock::now() - start).count(); };
  for (double awake_until = kSpin; !is_done();) {
    const double seconds = waited();
    if (seconds < awake_until) continue;
    if (seconds > timeout) return false;
    std::this_thread::sleep_for(
        Seconds(std::clamp(seconds * kLateness, kShortestNap, kLongestNap)));
    awake_until = waited() + kBurst;
  }
  return true;
}

}  // namespace capstan::distributed
