// ONNX Runtime's LSTM with quantized weights, which also quantizes what they multiply: the whole
// input at once, and the hidden state at each step.

#include "model/onnx/translator.h"
#include "model/onnx/translators/quantized/codes.h"
#include "model/onnx/translators/text/products.h"
#include "model/onnx/translators/text/recurrent_node.h"

namespace capstan::onnx::quantized {
namespace {

Tensor DynamicallyRounded(const Tensor& x) {
  const DynamicCodes y(x);
  return Dequantized(y.codes, y.scale, y.zero).tensor();
}

class DynamicLstm {
 public:
  explicit DynamicLstm(const NodeCall& n)
      : n_(n), node_(n, LstmKind()), x_(node_.x()), lengths_(node_.lengths()) {
    Check(n.has_attr("hidden_size"), "the attribute 'hidden_size' is missing");
    if (!lengths_) return;
    // Steps that no sequence reaches have no say in the range.
    const Tensor is_reached = Call<"Any">({node_.is_running(), Int(1)}, {{"keep_dims", true}});
    x_ = ZeroUnless(WithAxis(is_reached, 2), x_);
  }

  Values Translate() const {
    const Tensors kernels = Kernels(1, 8, "W", x_.dim(2));
    const Tensors recurrent_kernels = Kernels(2, 10, "R", node_.units());
    return node_.Translate([&](const RecurrentDirection& direction) {
      return Run(direction, kernels[direction.index], recurrent_kernels[direction.index]);
    });
  }

 private:
  static Tensor ZeroUnless(const Tensor& condition, const Tensor& x) {
    return Select(condition, x, ScalarLike(0, x));
  }

  // Each is [rows, 4 units], from inputs `codes`, `scale` and the one after it.
  Tensors Kernels(size_t codes, size_t scale, const char* name, int64_t rows) const {
    const Shape each = n_.value(scale).rank() == 1 ? Shape() : Shape{node_.width()};
    Tensors kernels = node_.PerDirection(codes, name, {rows, node_.width()});
    const Tensors scales = node_.PerDirection(scale, "a scale", each);
    const Tensors zeros = node_.PerDirection(scale + 1, "a zero point", each);
    for (size_t i = 0; i < kernels.size(); ++i) {
      kernels[i] = Dequantized(kernels[i], scales[i], zeros[i]).tensor();
    }
    return kernels;
  }

  // A step's range is that of the whole batch, so all sequences must start together.
  Tensor InOrderOf(const RecurrentDirection& direction, const Tensor& x) const {
    if (!direction.backwards) return x;
    return lengths_ ? Call<"ReverseSequence">({x, lengths_}, {{"seq_dim", 0}, {"batch_dim", 1}})
                    : Call<"ReverseV2">({x, Ints({0})});
  }

  Recurrence::Result Run(const RecurrentDirection& direction, const Tensor& kernel,
                         const Tensor& recurrent_kernel) const {
    Tensors sequences = {MatrixProduct(DynamicallyRounded(InOrderOf(direction, x_)), kernel)};
    if (direction.bias) sequences[0] = sequences[0] + direction.BothBiases();
    if (lengths_) sequences.push_back(WithAxis(node_.is_running(), 2));
    const LstmCell cell = LstmCellOf(n_, direction);

    // The states are the last output, which is 0 once a sequence has ended, and the two it keeps.
    const auto advance = [&](const Tensors& states, const Tensors& steps) -> Tensors {
      const Tensors next = cell.Advance(
          steps[0] + MatrixProduct(DynamicallyRounded(states[0]), recurrent_kernel), states[2]);
      if (!lengths_) return {next[0], next[0], next[1]};
      return {ZeroUnless(steps[1], next[0]), Select(steps[1], next[0], states[1]),
              Select(steps[1], next[1], states[2])};
    };
    const Tensors& first = direction.first_states;
    const auto [last, outputs] = Recurrence{.advance = advance, .most_unrolled = 1}.Run(
        {first[0], first[0], first[1]}, sequences);
    return {{last[1], last[2]}, InOrderOf(direction, outputs)};
  }

  const NodeCall& n_;
  const RecurrentNode node_;
  Tensor x_;
  const Tensor lengths_;
};

}  // namespace

CAPSTAN_ONNX_FAMILY(QuantizedLstm) {
  ops.Add(
      "com.microsoft.DynamicQuantizeLSTM(X, W, R, B, sequence_lens, initial_h, initial_c, P, "
      "W_scale, W_zero_point, R_scale, R_zero_point) activation_alpha activation_beta activations "
      "clip direction hidden_size input_forget",
      [](const NodeCall& n) { return DynamicLstm(n).Translate(); });
}

}  // namespace capstan::onnx::quantized
