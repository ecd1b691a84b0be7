#include "model/onnx/translator.h"
#include "model/onnx/translators/text/gate_functions.h"
#include "model/onnx/translators/text/products.h"
#include "model/onnx/translators/text/recurrent_node.h"

namespace capstan::onnx {
namespace {

// Written out, the steps are optimised together. The length may be any number from the file.
constexpr int64_t kMostUnrolledSteps = 128;

// One direction of a node whose weights are floats.
struct FloatDirection {
  // The input's product, for all steps at once. The bias may be absent.
  Tensor Projected(const Tensor& bias) const {
    const Tensor product = MatrixProduct(x, Value(kernel).Transposed({1, 0}));
    return bias ? Call<"BiasAdd">({product, bias}) : product;
  }
  RecurrentKernel Recurrent(const char* gate_order) const {
    return {recurrent_kernel, gate_order, true};
  }

  const NodeCall& n;
  const RecurrentDirection& common;
  Tensor x;
  Tensor kernel;            // [gates * units, features]
  Tensor recurrent_kernel;  // [gates * units, units]
  bool has_usual_functions;
  SequencePass pass;
};

Recurrence::Result RunPlainDirection(const FloatDirection& d) {
  const GateFunction activate = WithClip(d.n, d.common.functions[0]);
  const auto advance = [&](const Tensors& states, const Tensor& projected) {
    return Tensors{activate(projected + d.Recurrent("").Times(states[0]))};
  };
  return d.pass.Run(advance, d.common.first_states, d.Projected(d.common.BothBiases()));
}

Recurrence::Result RunGruDirection(const FloatDirection& d) {
  const RecurrentDirection& common = d.common;
  const Tensor projected = d.Projected(common.bias);
  const bool resets_after = d.n.flag("linear_before_reset");
  if (d.has_usual_functions) {
    return nn::RunGru(projected, d.Recurrent(kGruGates), common.recurrent_bias, resets_after,
                      common.first_states[0], d.pass);
  }
  const GruCell cell(WithClip(d.n, common.functions[0]), WithClip(d.n, common.functions[1]),
                     d.Recurrent(kGruGates), common.recurrent_bias, resets_after);
  const auto advance = [&](const Tensors& states, const Tensor& step) {
    return Tensors{cell.Advance(step, states[0])};
  };
  return d.pass.Run(advance, common.first_states, projected);
}

Recurrence::Result RunLstmDirection(const FloatDirection& d) {
  const Tensors& first = d.common.first_states;
  const Tensor projected = d.Projected(d.common.BothBiases());
  const RecurrentKernel kernel = d.Recurrent(kOnnxLstmGates);
  const LstmCell cell = LstmCellOf(d.n, d.common);
  if (d.has_usual_functions && cell.peepholes.empty() && !cell.forgets_as_it_takes_in) {
    return nn::RunLstm(projected, kernel, first[0], first[1], d.pass);
  }
  const auto advance = [&](const Tensors& states, const Tensor& step) {
    return cell.Advance(step + kernel.Times(states[0]), states[1]);
  };
  return d.pass.Run(advance, first, projected);
}

Values TranslateRecurrent(const NodeCall& n, const RecurrentKind& kind,
                          Recurrence::Result (*run)(const FloatDirection&)) {
  const RecurrentNode node(n, kind);
  const Tensors kernels = node.PerDirection(1, "W", {node.width(), node.x().dim(2)});
  const Tensors recurrent_kernels = node.PerDirection(2, "R", {node.width(), node.units()});
  return node.Translate([&](const RecurrentDirection& direction) {
    return run({n,
                direction,
                node.x(),
                kernels[direction.index],
                recurrent_kernels[direction.index],
                HasOnlyGateFunctions(n, kind.activations),
                {.backwards = direction.backwards,
                 .keeps_outputs = n.wants(0),
                 .mask = node.is_running(),
                 .most_unrolled = kMostUnrolledSteps}});
  });
}

}  // namespace

CAPSTAN_ONNX_FAMILY(RecurrentNets) {
  const std::string shared =
      " activation_alpha activation_beta activations clip direction hidden_size layout";
  ops.Add("RNN(X, W, R, B, sequence_lens, initial_h)" + shared, [](const NodeCall& n) {
    return TranslateRecurrent(n, {1, 1, {"Tanh"}}, RunPlainDirection);
  });
  ops.Add("GRU(X, W, R, B, sequence_lens, initial_h) linear_before_reset" + shared,
          [](const NodeCall& n) {
            return TranslateRecurrent(n, {3, 1, {"Sigmoid", "Tanh"}}, RunGruDirection);
          });
  ops.Add("LSTM(X, W, R, B, sequence_lens, initial_h, initial_c, P) input_forget" + shared,
          [](const NodeCall& n) { return TranslateRecurrent(n, LstmKind(), RunLstmDirection); });
}

}  // namespace capstan::onnx
