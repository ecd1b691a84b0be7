#include "ops/fused/recurrent/cells.h"

#include "cpu/recurrent/loop.h"
#include "runtime/call.h"

namespace capstan {
namespace {

// The gates of `all`, which has them in `order` along that axis, in the order of `letters`.
Tensors SplitGates(const Tensor& all, int axis, std::string_view order, std::string_view letters) {
  const auto count = static_cast<int64_t>(letters.size());
  const Tensors parts = CallAll<"Split">({Int(axis), all}, {{"num_split", count}});
  Tensors gates;
  for (const char letter : letters) gates.push_back(parts[order.find(letter)]);
  return gates;
}

Tensor WithBias(const Tensor& x, const Tensor& bias) {
  return bias ? Call<"BiasAdd">({x, bias}) : x;
}

}  // namespace

Tensor RecurrentKernel::Times(const Tensor& hidden) const {
  return Call<"MatMul">({hidden, matrix}, {{"transpose_b", is_transposed}});
}

Tensors LstmCell::Advance(const Tensor& sums, const Tensor& cell) const {
  const Tensors gates = SplitGates(sums, 1, gate_order, kLstmGates);
  const auto opening = [&](int gate, size_t peephole, const Tensor& seen) {
    return open(peepholes.empty() ? gates[gate] : gates[gate] + peepholes[peephole] * seen);
  };
  const Tensor taken = opening(cpu::kInputGate, 0, cell);
  const Tensor kept = forgets_as_it_takes_in ? 1 - taken : opening(cpu::kForgetGate, 2, cell);
  const Tensor next = kept * cell + taken * propose(gates[cpu::kLstmCandidate]);
  return {opening(cpu::kOutputGate, 1, next) * emit(next), next};
}

GruCell::GruCell(GateFunction open, GateFunction propose, RecurrentKernel kernel, Tensor bias,
                 bool resets_after_product)
    : open_(std::move(open)),
      propose_(std::move(propose)),
      kernel_(std::move(kernel)),
      bias_(std::move(bias)) {
  if (resets_after_product) return;
  const std::string& order = kernel_.gate_order;
  matrices_ = SplitGates(kernel_.matrix, kernel_.is_transposed ? 0 : 1, order, kGruGates);
  biases_ = bias_ ? SplitGates(bias_, 0, order, kGruGates) : Tensors(matrices_.size());
}

Tensor GruCell::Advance(const Tensor& projected, const Tensor& hidden) const {
  const auto split = [&](const Tensor& all) {
    return SplitGates(all, 1, kernel_.gate_order, kGruGates);
  };
  const bool resets_after = matrices_.empty();
  const Tensors given = split(projected);
  const Tensors products = resets_after ? split(WithBias(kernel_.Times(hidden), bias_)) : Tensors();
  const auto product = [&](int gate, const Tensor& x) {
    if (resets_after) return products[gate];
    return WithBias(RecurrentKernel{matrices_[gate], "", kernel_.is_transposed}.Times(x),
                    biases_[gate]);
  };
  const auto opening = [&](int gate) { return open_(given[gate] + product(gate, hidden)); };
  const Tensor update = opening(cpu::kUpdateGate);
  const Tensor reset = opening(cpu::kResetGate);
  const Tensor recalled = resets_after ? reset * products[cpu::kGruCandidate]
                                       : product(cpu::kGruCandidate, reset * hidden);
  return (1 - update) * propose_(given[cpu::kGruCandidate] + recalled) + update * hidden;
}

}  // namespace capstan
