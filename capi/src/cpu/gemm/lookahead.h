#pragma once

#include <algorithm>
#include <cstdint>

namespace capstan::cpu {

inline constexpr int64_t kCacheLineBytes = 64;

// Into the second-level cache. Any address will do.
[[gnu::always_inline]] inline void FetchLater(const void* address, int64_t offset = 0) {
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(address) + offset),
                     0, 2);
}

// Brings what a product reads next into the cache, a few lines at each turn between the steps of
// its inner loop, so that the wait for memory hides behind the arithmetic.
class Lookahead {
 public:
  Lookahead() = default;
  // Runs of bytes that begin `stride` bytes apart.
  Lookahead(const void* first, int64_t runs, int64_t run_bytes, int64_t stride)
      : first_(first),
        run_bytes_(run_bytes),
        stride_(stride),
        lines_(runs * ((run_bytes + kCacheLineBytes - 1) / kCacheLineBytes)) {}

  void SpreadOver(int64_t steps) {
    if (lines_ == 0) return;
    pause_ = std::max<int64_t>(steps * kTurnLines / lines_, 1);
    steps_to_turn_ = 0;
  }

  // Takes a turn if one is due, and returns how many of `steps` come before the next.
  [[gnu::always_inline]] int64_t Stretch(int64_t steps) {
    if (steps_to_turn_ == 0) Turn();
    steps = std::min(steps, steps_to_turn_);
    steps_to_turn_ -= steps;
    return steps;
  }

 private:
  static constexpr int64_t kTurnLines = 8;
  static constexpr int64_t kNever = INT64_MAX;

  [[gnu::always_inline]] void Turn() {
    int64_t within = within_;
    int64_t offset = offset_;
#pragma GCC unroll 1
    for (int64_t i = 0; i < kTurnLines; ++i) {
      FetchLater(first_, offset + within);
      within += kCacheLineBytes;
      if (within < run_bytes_) continue;
      within = 0;
      offset += stride_;
    }
    within_ = within;
    offset_ = offset;
    lines_ -= kTurnLines;
    steps_to_turn_ = lines_ > 0 ? pause_ : kNever;
  }

  const void* first_ = nullptr;
  int64_t run_bytes_ = 0;
  int64_t stride_ = 0;
  int64_t lines_ = 0;
  int64_t pause_ = 0;
  int64_t steps_to_turn_ = kNever;
  int64_t offset_ = 0;
  int64_t within_ = 0;
};

}  // namespace capstan::cpu
