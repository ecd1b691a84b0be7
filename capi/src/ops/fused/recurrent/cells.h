#pragma once

#include <functional>
#include <string>

#include "core/tensor.h"

// The cells of recurrent networks, in stock ops.

namespace capstan {

using GateFunction = std::function<Tensor(const Tensor&)>;

// A letter for each gate, in Keras's order: input, forget, candidate and output, and for a GRU
// update, reset and candidate.
inline constexpr char kLstmGates[] = "ifco";
inline constexpr char kGruGates[] = "urc";

// What multiplies the hidden state.
struct RecurrentKernel {
  Tensor matrix;           // [units, gates * units]
  std::string gate_order;  // Of its columns, and of whatever is added to its product.
  bool is_transposed = false;

  Tensor Times(const Tensor& hidden) const;
};

struct LstmCell {
  // The next hidden state and cell state. `sums` has, for each gate, the input's and the hidden
  // state's products and the bias.
  Tensors Advance(const Tensor& sums, const Tensor& cell) const;

  std::string gate_order;
  GateFunction open;
  GateFunction propose;
  GateFunction emit;
  // By how much the input, output and forget gates see the cell state. Empty if they do not.
  Tensors peepholes = {};
  bool forgets_as_it_takes_in = false;
};

class GruCell {
 public:
  // `bias` is added to the kernel's product, and may be absent.
  GruCell(GateFunction open, GateFunction propose, RecurrentKernel kernel, Tensor bias,
          bool resets_after_product);

  // `projected` is the input's biased product.
  Tensor Advance(const Tensor& projected, const Tensor& hidden) const;

 private:
  GateFunction open_;
  GateFunction propose_;
  RecurrentKernel kernel_;
  Tensor bias_;
  // Each gate's part of those two, if the reset comes before the product.
  Tensors matrices_;
  Tensors biases_;
};

}  // namespace capstan
