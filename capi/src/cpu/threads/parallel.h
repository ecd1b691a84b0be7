#pragma once

#include <cstdint>

namespace capstan::cpu {

// How many threads one op may use. 0 restores the default, the cores that the process may use.
void SetThreadCount(int count);
int ThreadCount();
// The most that a ParallelFor from here would use: 1 inside another one.
int ThreadsAvailable();

// Work, in rough cycles, below which handing some to other threads costs more than it saves.
inline constexpr int64_t kParallelThreshold = 1 << 15;

using RangeFn = void (*)(const void* body, int64_t begin, int64_t end);
void RunInParallel(int64_t count, double work, const void* body, RangeFn run);

// Calls body(begin, end) on disjoint ranges that cover [0, count), on several threads if that
// pays and cores are free. `cost` is the rough cycles for one item. The first exception is
// rethrown to the caller.
template <typename Body>
void ParallelFor(int64_t count, int64_t cost, const Body& body) {
  const RangeFn run = [](const void* erased, int64_t begin, int64_t end) {
    (*static_cast<const Body*>(erased))(begin, end);
  };
  const double work = static_cast<double>(count) * static_cast<double>(cost);
  if (count > 1 && work >= kParallelThreshold) {
    RunInParallel(count, work, &body, run);
  } else if (count > 0) {
    run(&body, 0, count);
  }
}

}  // namespace capstan::cpu
