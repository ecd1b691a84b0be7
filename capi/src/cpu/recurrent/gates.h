#pragma once

#include <array>
#include <cstdint>

#include "cpu/recurrent/loop.h"

// What a recurrent cell does between its products, to a run of units of one member of the batch.

namespace capstan::cpu {

// A step keeps four vectors for its gradient: each gate by its number, and a GRU's one more. That
// is the product which the reset gate scales, or the hidden state which it has scaled.
inline constexpr int kSavedSlots = 4;
inline constexpr int kRecalledSlot = 3;

// The pointers are to the run's first unit.
struct ForwardRun {
  int64_t count;
  int64_t product_stride;  // From one slot to the next.
  int64_t saved_stride;
  std::array<int64_t, 4> columns;
  const float* projected;
  const float* bias;
  const float* products;  // A slot for each gate.
  float* saved;           // It may be `products`.
  CellStates<const float> before;
  CellStates<float> after;
};

struct BackwardRun {
  int64_t count;
  int64_t units;
  std::array<int64_t, 4> columns;
  bool is_masked;
  const float* saved;
  CellStates<const float> before;
  // The rest are gradients.
  const float* output;  // It may be null.
  CellStates<float> states;
  float* projected;
  float* recalled;  // Written if the reset comes after the product, and read if before.
};

// One for each stage of a step. A stage ends where a product needs all the units.
struct GateKernels {
  std::array<void (*)(const ForwardRun&), 2> forward;
  std::array<void (*)(const BackwardRun&), 2> backward;
};

GateKernels GateKernelsFor(CellKind cell);

}  // namespace capstan::cpu
