#pragma once

#include <chrono>
#include <mutex>
#include <vector>

#include "core/allocator.h"
#include "core/arena.h"
#include "core/thread_cache.h"

namespace capstan {

// The process's idle memory: small blocks by size, behind the threads' caches, and large ones in an
// arena. It keeps within a share of the memory
// limit, and a thread of its own, which lives only while there is work, gives back what lies idle.
class MemoryPool {
 public:
  // Sanitizers can only see misuse of memory that really goes back to the system.
#ifdef CAPSTAN_SANITIZE
  static constexpr bool kEnabled = false;
#else
  static constexpr bool kEnabled = true;
#endif

  // Never destroyed: finalizer threads may free tensors while the process exits.
  static MemoryPool& Get();

  void* Allocate(size_t bytes);
  // `full` is the calling thread's cache, if the block was meant for it.
  void Free(void* block, size_t bytes, ThreadCache* full);
  void Trim();

  void Add(ThreadCache& cache);
  void Remove(ThreadCache& cache);
  // For a thread whose cache is gone.
  void Count(int64_t handles, int64_t bytes);
  MemoryStats Stats();

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr size_t kLargestBlock = size_t{128} << 20;
  using Blocks = FreeLists<ThreadCache::kLargestBlock>;

  MemoryPool();

  static bool IsForArena(size_t bytes) {
    return kEnabled && bytes > ThreadCache::kLargestBlock && bytes <= kLargestBlock;
  }

  void* AllocateFromSystem(size_t bytes, bool looks_at_limits);
  void* TryToGrow(size_t bytes);
  void MakeRoom(size_t needed);
  // Whether there is work left for another.
  bool Sweep();
  void GiveBack(Blocks& blocks, bool trims_heap);

  // These need the lock.
  size_t SmallIdleBytes() const { return recent_.bytes() + stale_.bytes(); }
  size_t IdleBytes() const;
  void ShrinkArena(size_t kept, Arena::State to);
  void Evict(Blocks& evicted, size_t kept);
  void RaiseAllowance(ThreadCache& cache);
  void EmptyQuietCaches(Blocks& evicted);
  void StartSweeper();

  std::mutex mutex_;
  Arena arena_;
  Blocks recent_;
  Blocks stale_;          // Unused since the last sweep.
  size_t share_;          // Of the machine's memory, as last seen.
  size_t granted_ = 0;    // To the threads' caches, beyond their first allowance.
  size_t unchecked_ = 0;  // Taken from the system since the last look at the limits.
  size_t untrimmed_ = 0;  // Freed, but perhaps still with the C library.
  std::vector<ThreadCache*> caches_;
  MemoryStats of_ended_threads_;
  bool is_sweeping_ = false;
  Clock::time_point next_attempt_;
};

}  // namespace capstan
