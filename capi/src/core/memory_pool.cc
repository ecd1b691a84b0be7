#include "core/memory_pool.h"

#include <thread>
#include <utility>

#include "core/error.h"
#include "platform/memory.h"
#include "platform/process.h"
#include "platform/threads.h"

namespace capstan {
namespace {

constexpr size_t kMostIdleBytes = size_t{512} << 20;
// Less than this is not worth a thread, a look at the limits or a walk through the heap.
constexpr size_t kNotableBytes = size_t{1} << 20;
// A block goes back after one to two of these, so a loop with shorter steps never loses one.
constexpr std::chrono::seconds kSweepInterval(3);

// How much the sweeper gives back before it lets other threads have the lock.
constexpr size_t kSweptAtOnce = size_t{4} << 20;

using State = Arena::State;

size_t Excess(size_t bytes, size_t over) { return bytes - std::min(bytes, over); }

}  // namespace

MemoryPool::MemoryPool() : share_(MemoryShare()) {
  // A child would hang on a lock that another thread held at the fork, and has no sweeper.
  CallAroundFork([] { Get().mutex_.lock(); }, [] { Get().mutex_.unlock(); },
                 [] {
                   Get().is_sweeping_ = false;
                   Get().mutex_.unlock();
                 });
}

MemoryPool& MemoryPool::Get() {
  static auto* const pool = new MemoryPool;
  return *pool;
}

void* MemoryPool::Allocate(size_t bytes) {
  std::unique_lock lock(mutex_);
  if (IsForArena(bytes)) {
    if (void* block = arena_.TakeIfResident(bytes)) return block;
  } else if (kEnabled && bytes <= kLargestBlock) {
    const size_t size_class = ClassOf(bytes);
    if (void* block = recent_.Pop(size_class)) return block;
    if (void* block = stale_.Pop(size_class)) return block;
    bytes = BytesOf(size_class);
  }
  const bool is_notable = bytes >= kNotableBytes - unchecked_;
  unchecked_ = is_notable ? 0 : unchecked_ + bytes;
  lock.unlock();
  return AllocateFromSystem(std::max<size_t>(bytes, 1), is_notable);
}

void* MemoryPool::AllocateFromSystem(size_t bytes, bool looks_at_limits) {
  if (looks_at_limits) RefreshMemoryLimit();
  const bool is_large = bytes > ThreadCache::kLargestBlock;
  const size_t in_use = is_large || looks_at_limits ? std::max<int64_t>(Stats().live_bytes, 0) : 0;
  // Linux would grant more than it has and kill the host later, so refuse that here.
  if (bytes < Excess(MemoryLimit(), is_large ? in_use : 0)) {
    if (looks_at_limits) MakeRoom(in_use + bytes);
    if (void* block = TryToGrow(bytes)) return block;
    Trim();
    if (void* block = TryToGrow(bytes)) return block;
  }
  Fail(Code::kResourceExhausted, "cannot allocate {} bytes", bytes);
}

void* MemoryPool::TryToGrow(size_t bytes) {
  if (!IsForArena(bytes)) return AllocateAligned(bytes, kAlignment);
  const std::lock_guard lock(mutex_);
  void* const block = arena_.Take(bytes);
  if (arena_.bytes(State::kOffered) >= kNotableBytes) StartSweeper();
  return block;
}

void MemoryPool::MakeRoom(size_t needed) {
  Blocks evicted;
  std::unique_lock lock(mutex_);
  share_ = MemoryShare();
  // Most of what is left is for the host, whose use of it cannot be seen from here.
  const size_t room = Excess(share_, needed) / 4;
  Evict(evicted, room);
  const bool trims_heap = untrimmed_ >= kNotableBytes && IdleBytes() + untrimmed_ > room;
  if (trims_heap) untrimmed_ = 0;
  lock.unlock();
  GiveBack(evicted, trims_heap);
}

void MemoryPool::Free(void* block, size_t bytes, ThreadCache* full) {
  if (!kEnabled || bytes > kLargestBlock) return FreeAligned(block);
  std::unique_lock lock(mutex_);
  if (IsForArena(bytes)) {
    arena_.Put(block);
  } else {
    recent_.Push(block, ClassOf(bytes));
  }
  if (full != nullptr) RaiseAllowance(*full);
  if (!is_sweeping_ && IdleBytes() + granted_ >= kNotableBytes) StartSweeper();
  if (IdleBytes() <= std::min(share_ / 2, kMostIdleBytes)) return;

  Blocks evicted;
  if (share_ / 2 < kMostIdleBytes) {
    Evict(evicted, share_ / 2);
    lock.unlock();
    return GiveBack(evicted, false);
  }
  // There is memory to spare, and a large step is about to want these pages again.
  ShrinkArena(kMostIdleBytes * 7 / 8, State::kOffered);
  if (SmallIdleBytes() <= kMostIdleBytes / 2) return;
  // Starting afresh keeps sizes that are no longer in use from filling the pool. The heap may keep
  // these for other sizes until the next sweep.
  untrimmed_ += SmallIdleBytes();
  Blocks dropped[] = {std::exchange(recent_, {}), std::exchange(stale_, {})};
  lock.unlock();
  for (Blocks& blocks : dropped) blocks.Drain([](void* idle, size_t) { FreeAligned(idle); });
}

void MemoryPool::Trim() {
  std::unique_lock lock(mutex_);
  const bool trims_heap = std::exchange(untrimmed_, 0) + IdleBytes() >= kNotableBytes;
  arena_.Demote(State::kOffered, State::kAbsent);
  ShrinkArena(0, State::kAbsent);
  Blocks stale = std::exchange(stale_, {});
  Blocks recent = std::exchange(recent_, {});
  lock.unlock();
  GiveBack(stale, false);
  GiveBack(recent, trims_heap);
}

void MemoryPool::GiveBack(Blocks& blocks, bool trims_heap) {
  const size_t bytes = blocks.bytes();
  blocks.Drain([](void* block, size_t size_class) {
    DiscardPages(block, BytesOf(size_class));
    FreeAligned(block);
  });
  if (trims_heap) return TrimHeap();
  const std::lock_guard lock(mutex_);
  untrimmed_ += bytes;
}

size_t MemoryPool::IdleBytes() const {
  return SmallIdleBytes() + arena_.bytes(State::kRecent) + arena_.bytes(State::kStale);
}

void MemoryPool::ShrinkArena(size_t kept, State to) {
  for (const State from : {State::kStale, State::kRecent}) {
    arena_.Demote(from, to, Excess(IdleBytes(), kept));
  }
}

void MemoryPool::Evict(Blocks& evicted, size_t kept) {
  arena_.Demote(State::kOffered, State::kAbsent,
                Excess(IdleBytes() + arena_.bytes(State::kOffered), kept));
  ShrinkArena(kept, State::kAbsent);
  const auto take = [&](void* block, size_t size_class) { evicted.Push(block, size_class); };
  stale_.Drain(take, Excess(kept, recent_.bytes()));
  recent_.Drain(take, kept);
}

void MemoryPool::Add(ThreadCache& cache) {
  const std::lock_guard lock(mutex_);
  caches_.push_back(&cache);
}

void MemoryPool::Remove(ThreadCache& cache) {
  const std::lock_guard lock(mutex_);
  std::erase(caches_, &cache);
  granted_ -= cache.allowance - ThreadCache::kFirstAllowance;
  untrimmed_ += cache.idle().bytes();
  cache.idle().Drain([](void* block, size_t) { FreeAligned(block); });
  of_ended_threads_.live_handles += cache.handles;
  of_ended_threads_.live_bytes += cache.bytes;
}

void MemoryPool::Count(int64_t handles, int64_t bytes) {
  const std::lock_guard lock(mutex_);
  of_ended_threads_.live_handles += handles;
  of_ended_threads_.live_bytes += bytes;
}

MemoryStats MemoryPool::Stats() {
  const std::lock_guard lock(mutex_);
  MemoryStats stats = of_ended_threads_;
  for (const ThreadCache* cache : caches_) {
    stats.live_handles += cache->handles.load(std::memory_order_relaxed);
    stats.live_bytes += cache->bytes.load(std::memory_order_relaxed);
  }
  stats.pooled_bytes = static_cast<int64_t>(IdleBytes());
  return stats;
}

// A server's hundreds of threads must not each take a full allowance from a small container.
void MemoryPool::RaiseAllowance(ThreadCache& cache) {
  const size_t more = cache.allowance;
  if (more >= ThreadCache::kFullAllowance || granted_ + more > share_ / 16) return;
  cache.allowance += more;
  granted_ += more;
}

void MemoryPool::EmptyQuietCaches(Blocks& evicted) {
  bool has_claims = false;
  for (ThreadCache* cache : caches_) {
    if (cache->allowance > ThreadCache::kFirstAllowance) has_claims |= cache->ClaimIfQuiet();
  }
  if (!has_claims) return;
  const bool is_fenced = FenceAllThreads();
  for (ThreadCache* cache : caches_) {
    if (cache->IsSurrendered()) {
      granted_ -=
          cache->allowance.exchange(ThreadCache::kFirstAllowance) - ThreadCache::kFirstAllowance;
      if (is_fenced) {
        cache->idle().Drain(
            [&](void* block, size_t size_class) { evicted.Push(block, size_class); });
      }
    }
    cache->EndClaim();
  }
}

void MemoryPool::StartSweeper() {
  if (is_sweeping_ || Clock::now() < next_attempt_) return;
  const auto run = [](void*) -> void* {
    NameThisThread("capstan-pool");
    do {
      std::this_thread::sleep_for(kSweepInterval);
    } while (Get().Sweep());
    return nullptr;
  };
  is_sweeping_ = StartThread(run, nullptr);
  if (!is_sweeping_) next_attempt_ = Clock::now() + kSweepInterval;
}

bool MemoryPool::Sweep() {
  std::unique_lock lock(mutex_);
  for (const State from : {State::kOffered, State::kStale}) {
    // A loop may offer pages as fast as they are taken here.
    for (size_t left = arena_.bytes(from); left > 0; left = Excess(left, kSweptAtOnce)) {
      arena_.Demote(from, State::kAbsent, kSweptAtOnce);
      lock.unlock();
      std::this_thread::yield();
      lock.lock();
    }
  }
  arena_.Demote(State::kRecent, State::kStale);
  Blocks evicted = std::exchange(stale_, std::exchange(recent_, {}));
  EmptyQuietCaches(evicted);
  const bool trims_heap = untrimmed_ + evicted.bytes() >= kNotableBytes;
  if (trims_heap) untrimmed_ = 0;
  lock.unlock();
  GiveBack(evicted, trims_heap);
  lock.lock();
  is_sweeping_ =
      IdleBytes() + arena_.bytes(State::kOffered) + granted_ > 0 || untrimmed_ >= kNotableBytes;
  return is_sweeping_;
}

}  // namespace capstan
