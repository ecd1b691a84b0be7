#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <thread>
#include <vector>

#include "cpu/threads/parallel.h"

namespace capstan::testing {

using cpu::kParallelThreshold;
using cpu::ParallelFor;

inline bool CoversEachItemOnce(int64_t count, int64_t cost) {
  std::vector<std::atomic<int>> visits(count);
  ParallelFor(count, cost, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) ++visits[i];
  });
  return std::ranges::all_of(visits, [](const std::atomic<int>& n) { return n == 1; });
}

// Each of two items waits for the other to begin, which only a second thread can bring about.
inline bool GetsHelp() {
  std::atomic<int> begun = 0;
  std::atomic<int> met = 0;
  ParallelFor(2, kParallelThreshold, [&](int64_t, int64_t) {
    const auto limit = std::chrono::steady_clock::now() + std::chrono::seconds(20);
    for (++begun; begun < 2 && std::chrono::steady_clock::now() < limit;) std::this_thread::yield();
    if (begun == 2) ++met;
  });
  return met == 2;
}

}  // namespace capstan::testing
