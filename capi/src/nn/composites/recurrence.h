#pragma once

#include <functional>
#include <limits>

#include "core/tensor.h"

// The cells of recurrent networks, and the loop that runs one over a sequence.

namespace capstan::nn {

using GateFunction = std::function<Tensor(const Tensor&)>;

// Each is the sum of the input's and the hidden state's products, and the bias.
struct LstmGates {
  Tensor input;
  Tensor forget;
  Tensor candidate;
  Tensor output;
};

struct LstmCell {
  // The next hidden state and cell state.
  Tensors Advance(const LstmGates& gates, const Tensor& cell) const;

  GateFunction open;
  GateFunction propose;
  GateFunction emit;
  // By how much the input, output and forget gates see the cell state. Empty if they do not.
  Tensors peepholes = {};
  bool forgets_as_it_takes_in = false;
};

struct GruCell {
  // `projected` is the input's biased product for the update gate, the reset gate and the
  // candidate.
  Tensor Advance(const Tensor& projected, const Tensor& hidden) const;

  GateFunction open;
  GateFunction propose;
  Tensor gate_kernel;       // [2 units, units], a row for each output.
  Tensor candidate_kernel;  // [units, units], likewise.
  Tensor candidate_bias;    // Of the hidden state's product. It may be absent.
  bool resets_after_product = false;
};

// A tensor whose rows a loop takes one at a time, at a cost that does not grow with their number.
class Rows {
 public:
  explicit Rows(const Tensor& all);
  // `index` is an int32 scalar.
  Tensor operator[](const Tensor& index) const;

 private:
  DType dtype_;
  Dims row_dims_;
  Tensor list_;
};

// Zeros [batch, units], where the batch is that axis of `x`.
Tensor ZeroState(const Tensor& x, int batch_axis, int64_t units);

struct Recurrence {
  struct Result {
    Tensors states;
    Tensor outputs;  // The first state after each step, if it `keeps_outputs`.
  };

  // The sequences have rank 3 and one length, and the states rank 2.
  Result Run(const Tensors& states, const Tensors& sequences) const;

  // Gives the next states, from these and one step of each sequence.
  std::function<Tensors(const Tensors& states, const Tensors& steps)> advance;
  int time_axis = 0;  // 0 or 1.
  bool keeps_outputs = true;
  // A trace has a While op for a sequence that is longer, or of unknown length.
  int64_t most_unrolled = std::numeric_limits<int64_t>::max();
};

}  // namespace capstan::nn
