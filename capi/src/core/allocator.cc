#include "core/allocator.h"

#include <atomic>
#include <memory>

#include "core/memory_pool.h"

namespace capstan {
namespace {

thread_local ThreadCache* thread_cache = nullptr;
thread_local bool thread_is_ending = false;

class ThreadCacheOwner {
 public:
  ThreadCacheOwner() {
    MemoryPool::Get().Add(*cache_);
    thread_cache = cache_.get();
  }
  ~ThreadCacheOwner() {
    thread_cache = nullptr;
    thread_is_ending = true;
    MemoryPool::Get().Remove(*cache_);
  }

 private:
  // The pool still refers to it in a forked child, where the thread's own storage is reused.
  std::unique_ptr<ThreadCache> cache_ = std::make_unique<ThreadCache>();
};

// Null once the thread is ending.
ThreadCache* CacheOfThisThread() {
  if (thread_cache == nullptr && !thread_is_ending) {
    thread_local ThreadCacheOwner owner;
  }
  return thread_cache;
}

void Count(ThreadCache* cache, int64_t handles, int64_t bytes) {
  if (cache != nullptr) {
    cache->Count(handles, bytes);
  } else {
    MemoryPool::Get().Count(handles, bytes);
  }
}

bool IsCached(const ThreadCache* cache, size_t bytes) {
  return MemoryPool::kEnabled && cache != nullptr && bytes <= ThreadCache::kLargestBlock;
}

[[gnu::noinline]] void* AllocateShared(size_t bytes, int64_t handles) {
  ThreadCache* cache = CacheOfThisThread();
  void* block = MemoryPool::Get().Allocate(bytes);
  Count(cache, handles, static_cast<int64_t>(bytes));
  return block;
}

[[gnu::noinline]] void FreeShared(void* block, size_t bytes, int64_t handles) noexcept {
  ThreadCache* cache = CacheOfThisThread();
  Count(cache, -handles, -static_cast<int64_t>(bytes));
  MemoryPool::Get().Free(block, bytes, IsCached(cache, bytes) ? cache : nullptr);
}

// Every op runs these two, which make no call while the thread's cache serves.
[[gnu::always_inline]] inline void* Allocate(size_t bytes, int64_t handles) {
  ThreadCache* cache = thread_cache;
  void* block = IsCached(cache, bytes) ? cache->Pop(ClassOf(bytes)) : nullptr;
  if (block == nullptr) [[unlikely]] {
    return AllocateShared(bytes, handles);
  }
  cache->Count(handles, static_cast<int64_t>(bytes));
  return block;
}

[[gnu::always_inline]] inline void Free(void* block, size_t bytes, int64_t handles) noexcept {
  ThreadCache* cache = thread_cache;
  if (!IsCached(cache, bytes) || !cache->Push(block, ClassOf(bytes))) [[unlikely]] {
    return FreeShared(block, bytes, handles);
  }
  cache->Count(-handles, -static_cast<int64_t>(bytes));
}

}  // namespace

void* AllocateBlock(size_t bytes) { return Allocate(bytes, 0); }
void FreeBlock(void* block, size_t bytes) noexcept { Free(block, bytes, 0); }
void* AllocateTensorBlock(size_t bytes) { return Allocate(bytes, 1); }
void FreeTensorBlock(void* block, size_t bytes) noexcept { Free(block, bytes, 1); }

void TrimPool() { MemoryPool::Get().Trim(); }

MemoryStats GetMemoryStats() { return MemoryPool::Get().Stats(); }

uint64_t NewId() {
  // Threads take ids in batches, so that they rarely touch the shared counter.
  constexpr uint64_t kBatch = uint64_t{1} << 16;
  static std::atomic<uint64_t> next_batch = kBatch;
  thread_local uint64_t next = 0;
  uint64_t id = next;
  if (id % kBatch == 0) id = next_batch.fetch_add(kBatch, std::memory_order_relaxed);
  next = id + 1;
  return id;
}

}  // namespace capstan
