#pragma once

#include <chrono>
#include <thread>

namespace capstan::cpu {

// A helper that is later than this has probably lost its core, and sleeping offers it ours.
inline constexpr std::chrono::microseconds kPatience{100};
// From then on, any thread that wants this core gets it.
inline constexpr std::chrono::microseconds kYieldAfter{20};

inline void Pause() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

// False if the time ran out first.
template <typename Condition>
bool SpinUntil(const Condition& holds, std::chrono::microseconds limit) {
  constexpr int kSpinsPerClockReading = 32;
  if (holds()) return true;
  const auto start = std::chrono::steady_clock::now();
  while (true) {
    for (int i = 0; i < kSpinsPerClockReading; ++i) {
      Pause();
      if (holds()) return true;
    }
    const auto waited = std::chrono::steady_clock::now() - start;
    if (waited > limit) return false;
    if (waited > kYieldAfter) std::this_thread::yield();
  }
}

}  // namespace capstan::cpu
