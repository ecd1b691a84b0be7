#pragma once

#include <cstdint>

namespace capstan::cpu {

inline constexpr int64_t kCacheLineBytes = 64;

// Into the second-level cache. Any address will do.
[[gnu::always_inline]] inline void FetchLater(const void* address, int64_t offset = 0) {
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(address) + offset),
                     0, 2);
}

// Brings what a product reads next into the cache, a few lines at each turn of its inner loop, so
// that the wait for memory hides behind the arithmetic.
class Lookahead {
 public:
  Lookahead() = default;
  // Runs of bytes that begin `stride` bytes apart.
  Lookahead(const void* first, int64_t runs, int64_t run_bytes, int64_t stride)
      : first_(first),
        run_bytes_(run_bytes),
        stride_(stride),
        lines_(runs * ((run_bytes + kCacheLineBytes - 1) / kCacheLineBytes)) {}

  // Ends with the last of `turns`, since what comes early is pushed out again.
  void SpreadOver(int64_t turns) {
    if (lines_ == 0) return;
    pace_ = (lines_ + turns - 1) / turns;
    idle_turns_ = turns - (lines_ + pace_ - 1) / pace_;
  }

  // If it has nothing to do in the next `turns`, they count as taken.
  [[gnu::always_inline]] bool RestsFor(int64_t turns) {
    if (lines_ > 0 && idle_turns_ < turns) return false;
    idle_turns_ -= turns;
    return true;
  }

  [[gnu::always_inline]] void Turn() {
    if (lines_ <= 0 || --idle_turns_ >= 0) return;
    lines_ -= pace_;
    int64_t within = within_;
    int64_t offset = offset_;
    for (int64_t i = pace_; i > 0; --i) {
      FetchLater(first_, offset + within);
      within += kCacheLineBytes;
      if (within < run_bytes_) continue;
      within = 0;
      offset += stride_;
    }
    within_ = within;
    offset_ = offset;
  }

 private:
  const void* first_ = nullptr;
  int64_t run_bytes_ = 0;
  int64_t stride_ = 0;
  int64_t lines_ = 0;
  int64_t pace_ = 0;
  int64_t idle_turns_ = 0;
  int64_t offset_ = 0;
  int64_t within_ = 0;
};

}  // namespace capstan::cpu
