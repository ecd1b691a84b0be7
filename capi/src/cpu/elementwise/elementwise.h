#pragma once

#include <algorithm>

#include "core/tensor.h"
#include "cpu/elementwise/loop_table.h"
#include "cpu/threads/parallel.h"

namespace capstan::cpu {

// Rough cycles for kLoopBlock elements: the loop's own, or those of moving its operands.
inline int64_t BlockCost(const Loop& loop, TensorSpan inputs, const Tensor& output) {
  constexpr int64_t kBytesPerCycle = 32;
  size_t bytes = SizeOf(output.dtype());
  for (const Tensor& input : inputs)
    bytes += input.size() == output.size() ? SizeOf(input.dtype()) : 0;
  return std::max(static_cast<int64_t>(loop.cost),
                  static_cast<int64_t>(bytes) * kLoopBlock / kBytesPerCycle);
}

// The general form of RunLoop.
void RunLoopInPieces(const Loop& loop, TensorSpan inputs, const Tensor& output);

// Fills `output` from inputs that broadcast to its shape, converting narrow dtypes and using
// several threads where that pays. `output` may share its memory with an input of its size.
inline void RunLoop(const Loop& loop, TensorSpan inputs, const Tensor& output) {
  const int64_t count = output.size();
  if (count == 0) return;
  const int64_t blocks = count / kLoopBlock;
  bool one_call = !loop.widened &&
                  (blocks == 0 || blocks * BlockCost(loop, inputs, output) < kParallelThreshold);
  const void* data[kMaxLoopInputs];
  uint32_t repeated = 0;
  for (size_t k = 0; k < inputs.size(); ++k) {
    data[k] = inputs[k].raw();
    if (inputs[k].size() == 1) {
      repeated |= 1U << k;
    } else if (inputs[k].size() != count) {
      one_call = false;
    }
  }
  if (one_call) {
    loop.run(data, repeated, output.raw(), count);
  } else {
    RunLoopInPieces(loop, inputs, output);
  }
}

// Adds up two or more terms of one wide dtype and size, from the first to the last. `sum` may
// share its memory with any of them.
void AddAll(TensorSpan terms, const Tensor& sum);

}  // namespace capstan::cpu
