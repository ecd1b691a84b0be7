#pragma once

namespace capstan::cpu {

// Whether this machine multiplies bfloat16s with instructions of its own.
bool HasBfloat16Products();

// Whether the float32 products of this thread may round their factors to bfloat16.
bool MayRoundFactors();

// Sets that while it lives, also for the threads that a ParallelFor hires meanwhile.
class FactorRounding {
 public:
  explicit FactorRounding(bool is_allowed);
  FactorRounding(const FactorRounding&) = delete;
  FactorRounding& operator=(const FactorRounding&) = delete;
  ~FactorRounding();

 private:
  bool was_allowed_;
};

}  // namespace capstan::cpu
