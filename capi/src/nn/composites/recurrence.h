#pragma once

#include "ops/fused/recurrent/cells.h"       // IWYU pragma: export
#include "ops/fused/recurrent/recurrence.h"  // IWYU pragma: export

// Whole recurrent loops with the usual activations, as fused ops. `projected` is the input's biased
// product for every step and gate, [.., .., gates * units], and a state is [batch, units].

namespace capstan::nn {

// Zeros [batch, units], where the batch is that axis of `x`.
Tensor ZeroState(const Tensor& x, int batch_axis, int64_t units);

// The states are the hidden one and the cell's.
Recurrence::Result RunLstm(const Tensor& projected, const RecurrentKernel& kernel,
                           const Tensor& hidden, const Tensor& cell, const SequencePass& pass);

// `bias` is added to the kernel's product, and may be absent.
Recurrence::Result RunGru(const Tensor& projected, const RecurrentKernel& kernel,
                          const Tensor& bias, bool resets_after_product, const Tensor& hidden,
                          const SequencePass& pass);

}  // namespace capstan::nn
