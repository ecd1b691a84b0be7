#pragma once

#include <vector>

#include "core/tensor.h"
#include "cpu/elementwise/loop_table.h"

namespace capstan::cpu {

// A function of one number, made of elementwise loops.
class Activation {
 public:
  static constexpr int kMostStages = 12;

  struct Operand {
    int value = 0;         // 0 is the argument, and i + 1 what stage i gives.
    Tensor constant = {};  // A scalar, in place of that.
  };
  struct Stage {
    LoopFn loop;
    SmallVector<Operand, kMaxLoopInputs> operands;
  };

  // The last stage gives `dtype`, and no other gives a wider one.
  Activation(DType dtype, std::vector<Stage> stages)
      : element_bytes_(static_cast<int64_t>(SizeOf(dtype))), stages_(std::move(stages)) {}

  // In place, on this thread. `stride` is in elements.
  void Apply(void* piece, int64_t rows, int64_t columns, int64_t stride) const;

 private:
  void ApplyToChunk(void* chunk, int64_t count) const;

  int64_t element_bytes_;
  std::vector<Stage> stages_;
};

}  // namespace capstan::cpu
