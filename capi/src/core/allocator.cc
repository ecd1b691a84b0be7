#include "core/allocator.h"

#include <pthread.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstdlib>
#include <mutex>
#include <vector>

#include "core/error.h"
#include "platform/system.h"

namespace capstan {
namespace {

// Sanitizers can only see misuse of memory that really goes back to the system.
#ifdef CAPSTAN_SANITIZE
constexpr bool kPooling = false;
#else
constexpr bool kPooling = true;
#endif

// Size classes: multiples of 64 up to 512 bytes, then eight steps to each doubling.
constexpr size_t ClassOf(size_t bytes) {
  const size_t last = std::max<size_t>(bytes, 1) - 1;
  if (last < 512) return last / 64;
  const size_t shift = std::bit_width(last) - 4;
  return (shift - 6) * 8 + (last >> shift);
}
constexpr size_t BytesOf(size_t size_class) {
  return size_class < 8 ? (size_class + 1) * 64 : (size_class % 8 + 9) << (size_class / 8 + 5);
}
static_assert(BytesOf(ClassOf(513)) == 576 && BytesOf(ClassOf(1024)) == 1024);

constexpr size_t kLargestThreadBlock = size_t{32} << 10;
constexpr size_t kLargestPooledBlock = size_t{128} << 20;
constexpr size_t kThreadCacheLimit = size_t{2} << 20;
constexpr size_t kSharedPoolLimit = size_t{512} << 20;

// Idle blocks of each class up to kLargest, chained through their first word.
template <size_t kLargest>
class FreeLists {
 public:
  size_t bytes() const { return bytes_; }

  void* Pop(size_t size_class) {
    void* block = heads_[size_class];
    if (block != nullptr) {
      heads_[size_class] = *static_cast<void**>(block);
      bytes_ -= BytesOf(size_class);
    }
    return block;
  }
  void Push(void* block, size_t size_class) {
    *static_cast<void**>(block) = heads_[size_class];
    heads_[size_class] = block;
    bytes_ += BytesOf(size_class);
  }
  void FreeAll() {
    for (size_t size_class = 0; size_class < heads_.size(); ++size_class) {
      while (void* block = Pop(size_class)) std::free(block);
    }
  }

 private:
  std::array<void*, ClassOf(kLargest) + 1> heads_ = {};
  size_t bytes_ = 0;
};

// Only its own thread writes to it, so the counters need no atomic read-modify-write.
struct ThreadCache {
  FreeLists<kLargestThreadBlock> idle;
  std::atomic<int64_t> handles = 0;
  std::atomic<int64_t> bytes = 0;
};

struct SharedPool {
  std::mutex mutex;
  FreeLists<kLargestPooledBlock> idle;
  std::vector<ThreadCache*> threads;
  MemoryStats of_ended_threads;
};

// Never destroyed: finalizer threads may free tensors while the process exits.
SharedPool& Shared() {
  static auto* const pool = [] {
    auto* made = new SharedPool;
    // A child would hang on a lock that another thread held at the fork.
    const auto unlock = [] { Shared().mutex.unlock(); };
    pthread_atfork([] { Shared().mutex.lock(); }, unlock, unlock);
    return made;
  }();
  return *pool;
}

thread_local ThreadCache* thread_cache = nullptr;
thread_local bool thread_is_ending = false;

class ThreadCacheOwner {
 public:
  ThreadCacheOwner() {
    const std::lock_guard lock(Shared().mutex);
    Shared().threads.push_back(&cache_);
    thread_cache = &cache_;
  }
  ~ThreadCacheOwner() {
    thread_cache = nullptr;
    thread_is_ending = true;
    cache_.idle.FreeAll();
    SharedPool& pool = Shared();
    const std::lock_guard lock(pool.mutex);
    std::erase(pool.threads, &cache_);
    pool.of_ended_threads.live_handles += cache_.handles;
    pool.of_ended_threads.live_bytes += cache_.bytes;
  }

 private:
  ThreadCache cache_;
};

[[gnu::noinline]] ThreadCache* StartThreadCache() {
  if (!thread_is_ending) {
    thread_local ThreadCacheOwner owner;
  }
  return thread_cache;
}

ThreadCache* CacheOfThisThread() {
  ThreadCache* cache = thread_cache;
  return cache != nullptr ? cache : StartThreadCache();
}

void Count(ThreadCache* cache, int64_t handles, int64_t bytes) {
  constexpr auto kRelaxed = std::memory_order_relaxed;
  if (cache != nullptr) [[likely]] {
    cache->handles.store(cache->handles.load(kRelaxed) + handles, kRelaxed);
    cache->bytes.store(cache->bytes.load(kRelaxed) + bytes, kRelaxed);
    return;
  }
  const std::lock_guard lock(Shared().mutex);
  Shared().of_ended_threads.live_handles += handles;
  Shared().of_ended_threads.live_bytes += bytes;
}

bool IsPooled(size_t bytes) { return kPooling && bytes <= kLargestPooledBlock; }

void* AllocateFromSystem(size_t bytes) {
  // Linux would grant more than it has and kill the host later, so refuse that here.
  const size_t limit = MemoryLimit();
  const int64_t in_use = bytes > kLargestThreadBlock ? GetMemoryStats().live_bytes : 0;
  if (bytes < limit && in_use < static_cast<int64_t>(limit - bytes)) {
    const size_t rounded = (std::max<size_t>(bytes, 1) + kAlignment - 1) / kAlignment * kAlignment;
    if (void* block = std::aligned_alloc(kAlignment, rounded)) return block;
    TrimPool();
    if (void* block = std::aligned_alloc(kAlignment, rounded)) return block;
  }
  Fail(Code::kResourceExhausted, "cannot allocate {} bytes", bytes);
}

[[gnu::noinline]] void* AllocateShared(size_t bytes) {
  if (!IsPooled(bytes)) return AllocateFromSystem(bytes);
  {
    const std::lock_guard lock(Shared().mutex);
    if (void* block = Shared().idle.Pop(ClassOf(bytes))) return block;
  }
  return AllocateFromSystem(BytesOf(ClassOf(bytes)));
}

[[gnu::noinline]] void FreeShared(void* block, size_t bytes) {
  if (!IsPooled(bytes)) {
    std::free(block);
    return;
  }
  SharedPool& pool = Shared();
  const std::lock_guard lock(pool.mutex);
  // Starting afresh keeps sizes that are no longer in use from filling the pool for good.
  if (pool.idle.bytes() + bytes > kSharedPoolLimit) pool.idle.FreeAll();
  pool.idle.Push(block, ClassOf(bytes));
}

void* Allocate(size_t bytes, int64_t handles) {
  ThreadCache* cache = CacheOfThisThread();
  void* block = nullptr;
  if (cache != nullptr && bytes <= kLargestThreadBlock) block = cache->idle.Pop(ClassOf(bytes));
  if (block == nullptr) block = AllocateShared(bytes);
  Count(cache, handles, static_cast<int64_t>(bytes));
  return block;
}

void Free(void* block, size_t bytes, int64_t handles) {
  ThreadCache* cache = CacheOfThisThread();
  Count(cache, -handles, -static_cast<int64_t>(bytes));
  if (kPooling && cache != nullptr && bytes <= kLargestThreadBlock &&
      cache->idle.bytes() < kThreadCacheLimit) {
    cache->idle.Push(block, ClassOf(bytes));
  } else {
    FreeShared(block, bytes);
  }
}

}  // namespace

void* AllocateBlock(size_t bytes) { return Allocate(bytes, 0); }
void FreeBlock(void* block, size_t bytes) noexcept { Free(block, bytes, 0); }
void* AllocateTensorBlock(size_t bytes) { return Allocate(bytes, 1); }
void FreeTensorBlock(void* block, size_t bytes) noexcept { Free(block, bytes, 1); }

void TrimPool() {
  const std::lock_guard lock(Shared().mutex);
  Shared().idle.FreeAll();
}

MemoryStats GetMemoryStats() {
  SharedPool& pool = Shared();
  const std::lock_guard lock(pool.mutex);
  MemoryStats stats = pool.of_ended_threads;
  for (const ThreadCache* cache : pool.threads) {
    stats.live_handles += cache->handles.load(std::memory_order_relaxed);
    stats.live_bytes += cache->bytes.load(std::memory_order_relaxed);
  }
  stats.pooled_bytes = static_cast<int64_t>(pool.idle.bytes());
  return stats;
}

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
