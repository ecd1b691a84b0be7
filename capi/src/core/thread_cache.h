#pragma once

#include <atomic>
#include <cstdint>

#include "core/free_lists.h"

namespace capstan {

// One thread's small idle blocks. The owner takes no lock and needs no fence, and yet the pool can
// empty the cache of a thread that has gone quiet: it claims the cache, fences all threads, and
// then either sees that the owner has come back, or knows that the owner will see the claim.
class alignas(64) ThreadCache {
 public:
  static constexpr size_t kLargestBlock = size_t{32} << 10;
  static constexpr size_t kFirstAllowance = size_t{64} << 10;
  static constexpr size_t kFullAllowance = size_t{2} << 20;

  // For the owner. Null if there is no such block.
  void* Pop(size_t size_class) {
    void* block = Enter() ? idle_.Pop(size_class) : nullptr;
    Leave();
    return block;
  }
  // For the owner. False if there is no room.
  bool Push(void* block, size_t size_class) {
    const bool fits = Enter() && idle_.bytes() < allowance.load(std::memory_order_relaxed);
    if (fits) idle_.Push(block, size_class);
    Leave();
    return fits;
  }
  // For the owner, so the counters need no atomic read-modify-write.
  void Count(int64_t more_handles, int64_t more_bytes) {
    handles.store(handles.load(std::memory_order_relaxed) + more_handles,
                  std::memory_order_relaxed);
    bytes.store(bytes.load(std::memory_order_relaxed) + more_bytes, std::memory_order_relaxed);
  }

  // The rest is for the pool, under its lock.

  // Claims the cache if it has not been used since the last call.
  bool ClaimIfQuiet() {
    State seen = kUsed;
    if (state_.compare_exchange_strong(seen, kQuiet) || seen == kBusy) return false;
    is_claimed_ = true;
    return true;
  }
  // Whether the blocks may be taken. Ask it after a claim and a fence on all threads.
  bool IsSurrendered() const { return is_claimed_ && state_ == kQuiet; }
  void EndClaim() { is_claimed_ = false; }
  FreeLists<kLargestBlock>& idle() { return idle_; }

  std::atomic<size_t> allowance = kFirstAllowance;
  std::atomic<int64_t> handles = 0;
  std::atomic<int64_t> bytes = 0;

 private:
  // A whole word: reading a byte beside one that was just written can stall the processor.
  enum State : uint64_t { kQuiet, kBusy, kUsed };

  bool Enter() {
    state_.store(kBusy, std::memory_order_relaxed);
    std::atomic_signal_fence(std::memory_order_seq_cst);
    return !is_claimed_.load(std::memory_order_acquire);
  }
  void Leave() { state_.store(kUsed, std::memory_order_release); }

  std::atomic<State> state_ = kUsed;
  std::atomic<bool> is_claimed_ = false;
  FreeLists<kLargestBlock> idle_;
};

}  // namespace capstan
