#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>

#include "platform/launch.h"
#include "platform/machine.h"
#include "platform/memory.h"
#include "platform/threads.h"

namespace capstan {
namespace {

using Clock = std::chrono::steady_clock;

std::atomic<size_t> lowered_limit = SIZE_MAX;

struct Limits {
  Limits() { Read(); }

  void Read() {
    const std::optional<GroupLimits> group = ReadGroupLimits();
    if (!group) return;
    const int64_t hard = std::min(machine, group->memory);
    limit = hard;
    soft_limit = std::min(hard, group->soft_memory);
  }

  const int64_t machine = PhysicalMemory();
  const int ranks = ThisLaunch().local_size;
  std::atomic<size_t> limit = machine;
  std::atomic<size_t> soft_limit = machine;
  std::atomic<Clock::time_point> read_at = Clock::now();
};

Limits& TheLimits() {
  static Limits limits;
  return limits;
}

}  // namespace

size_t MemoryLimit() { return std::min(TheLimits().limit.load(), lowered_limit.load()); }

size_t MemoryShare() {
  return std::min(TheLimits().soft_limit.load(), lowered_limit.load()) / TheLimits().ranks;
}

void RefreshMemoryLimit() {
  Limits& limits = TheLimits();
  const Clock::time_point now = Clock::now();
  Clock::time_point last = limits.read_at;
  if (now - last >= std::chrono::seconds(1) && limits.read_at.compare_exchange_strong(last, now)) {
    limits.Read();
  }
}

void LowerMemoryLimit(size_t bytes) { lowered_limit = bytes; }

int UsableCores() {
  // The ranks on one machine share its cores and its quota.
  const Launch& launch = ThisLaunch();
  const int allowed = AllowedCores();
  int shared = launch.bound ? OnlineCores() : allowed;
  if (launch.shared_cores > 0) shared = launch.shared_cores;
  const int64_t quota = ReadGroupLimits().value_or(GroupLimits()).cores;
  const int64_t share = std::min<int64_t>(shared, quota) / launch.local_size;
  return static_cast<int>(std::clamp<int64_t>(share, 1, std::max(allowed, 1)));
}

}  // namespace capstan
