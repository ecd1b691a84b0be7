#pragma once

#include <cstdint>

namespace capstan::cpu {

// While it lives, this thread's arithmetic reads and writes denormal numbers as zero. A decaying
// average passes through them, and many processors take a hundred times as long on each.
class FlushDenormals {
 public:
  FlushDenormals() : saved_(Mode()) { SetMode(saved_ | kFlush); }
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;
  ~FlushDenormals() { SetMode(saved_); }

 private:
#if defined(__SSE2__)
  static constexpr uint32_t kFlush = 0x8040;
  static uint32_t Mode() { return __builtin_ia32_stmxcsr(); }
  static void SetMode(uint32_t mode) { __builtin_ia32_ldmxcsr(mode); }
#else
  // Arm processors handle denormals at full speed.
  static constexpr uint32_t kFlush = 0;
  static uint32_t Mode() { return 0; }
  static void SetMode(uint32_t /*mode*/) {}
#endif

  uint32_t saved_;
};

}  // namespace capstan::cpu
