#include "platform/memory.h"

#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <cstdlib>

#include "platform/control_groups.h"
#include "platform/launch.h"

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

  const int64_t machine = int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE);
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

void* AllocateAligned(size_t bytes, size_t alignment) {
  return std::aligned_alloc(alignment, (bytes + alignment - 1) / alignment * alignment);
}

void FreeAligned(void* block) { std::free(block); }

void DiscardPages(void* block, size_t bytes) {
  const auto page = static_cast<uintptr_t>(sysconf(_SC_PAGESIZE));
  const auto start = reinterpret_cast<uintptr_t>(block);
  const uintptr_t first = (start + page - 1) / page * page;
  const uintptr_t end = (start + bytes) / page * page;
  if (first < end) madvise(reinterpret_cast<void*>(first), end - first, MADV_DONTNEED);
}

void TrimHeap() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

void* MapZeros(size_t bytes) {
  void* data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return data == MAP_FAILED ? nullptr : data;
}

void Unmap(void* data, size_t bytes) { munmap(data, bytes); }

}  // namespace capstan
