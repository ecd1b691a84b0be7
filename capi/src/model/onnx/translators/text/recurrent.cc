#include "model/onnx/translator.h"
#include "model/onnx/translators/text/gate_functions.h"
#include "model/onnx/translators/text/operands.h"
#include "model/onnx/translators/text/products.h"

namespace capstan::onnx {
namespace {

// Written out, the steps are optimised together. The length may be any number from the file.
constexpr int64_t kMostUnrolledSteps = 128;

// One direction's part of a node's weights. Those that were left out are absent.
struct Direction {
  Tensor kernel;            // [gates * units, features]
  Tensor recurrent_kernel;  // [gates * units, units]
  Tensor bias;
  Tensor recurrent_bias;
  Tensor peepholes;
  std::span<const nn::GateFunction> functions;

  Tensor BothBiases() const { return bias ? bias + recurrent_bias : Tensor(); }
};

struct RecurrentCell {
  Tensor bias;  // What is added to the input's product, for all steps at once.
  std::function<Tensors(const Tensors& states, const Tensor& projected)> advance;
};

struct RecurrentKind {
  int64_t gates;
  size_t states;
  std::vector<std::string> activations;
  RecurrentCell (*make)(const NodeCall&, const Direction&);
};

Tensor TimesTransposed(const Tensor& x, const Tensor& kernel) {
  return MatrixProduct(x, Value(kernel).Transposed({1, 0}));
}

RecurrentCell PlainCellOf(const NodeCall& n, const Direction& d) {
  return {d.BothBiases(), [kernel = d.recurrent_kernel, activate = WithClip(n, d.functions[0])](
                              const Tensors& states, const Tensor& projected) {
            return Tensors{activate(projected + TimesTransposed(states[0], kernel))};
          }};
}

RecurrentCell GruCellOf(const NodeCall& n, const Direction& d) {
  const int64_t units = d.recurrent_kernel.dim(1);
  const Tensors kernels = SplitAlong(d.recurrent_kernel, 0, {2 * units, units});
  nn::GruCell cell = {
      WithClip(n, d.functions[0]),  WithClip(n, d.functions[1]), kernels[0], kernels[1], {},
      n.flag("linear_before_reset")};
  Tensor bias;
  if (d.bias && cell.resets_after_product) {
    const Tensors parts = SplitAlong(d.recurrent_bias, 0, {2 * units, units});
    cell.candidate_bias = parts[1];
    bias = d.bias + JoinAlong({parts[0], ZerosFor(parts[1])}, 0);
  } else {
    bias = d.BothBiases();
  }
  return {bias, [cell](const Tensors& states, const Tensor& projected) {
            return Tensors{cell.Advance(projected, states[0])};
          }};
}

RecurrentCell LstmCellOf(const NodeCall& n, const Direction& d) {
  const nn::LstmCell cell = {
      WithClip(n, d.functions[0]), WithClip(n, d.functions[1]), d.functions[2],
      d.peepholes ? CallAll<"Split">({Int(0), d.peepholes}, {{"num_split", 3}}) : Tensors(),
      n.flag("input_forget")};
  return {d.BothBiases(),
          [cell, kernel = d.recurrent_kernel](const Tensors& states, const Tensor& projected) {
            const Tensors gates = CallAll<"Split">(
                {Int(1), projected + TimesTransposed(states[0], kernel)}, {{"num_split", 4}});
            return cell.Advance(
                {.input = gates[0], .forget = gates[2], .candidate = gates[3], .output = gates[1]},
                states[1]);
          }};
}

class RecurrentNode {
 public:
  RecurrentNode(const NodeCall& n, const RecurrentKind& kind)
      : n_(n),
        kind_(kind),
        direction_(n.choice_attr("direction", {"forward", "reverse", "bidirectional"})),
        count_(direction_ == "bidirectional" ? 2 : 1),
        batch_is_first_(n.flag("layout")) {
    Check(n.value(0).rank() == 3 && n.value(2).rank() == 3,
          "X and R must have rank 3, got {} and {}", n.value(0).shape(), n.value(2).shape());
    x_ = InFullPrecision(InLayout(n.value(0)).tensor());
    if (!n.has_attr("hidden_size") && n.value(2).dim(2) < 0) FailUntilRun("the hidden size");
    units_ = n.int_attr("hidden_size", n.value(2).dim(2));
    Check(units_ > 0, "hidden_size must be positive, got {}", units_);
    if (!n.has(4)) return;
    lengths_ = CheckedLengths(ShapedInput(n, 4, "sequence_lens", {x_.dim(1)}), DimOf(x_, 0),
                              "sequence_lens");
  }

  Values Translate() const {
    const int64_t width = CheckedMultiply(kind_.gates, units_);
    const Tensors kernels = Weights(1, "W", {count_, width, x_.dim(2)}, true);
    const Tensors recurrent_kernels = Weights(2, "R", {count_, width, units_}, true);
    const Tensors biases = Weights(3, "B", {count_, CheckedMultiply(width, 2)}, false);
    const Tensors peepholes = Weights(7, "P", {count_, CheckedMultiply(units_, 3)}, false);
    const std::vector<nn::GateFunction> functions = GateFunctionsOf(n_, kind_.activations, count_);
    std::vector<Tensors> first_states;
    first_states.reserve(kind_.states);
    for (size_t i = 0; i < kind_.states; ++i) first_states.push_back(FirstStates(i));

    std::vector<Tensors> results(1 + kind_.states);
    for (int64_t i = 0; i < count_; ++i) {
      const Tensors bias = biases[i] ? SplitAlong(biases[i], 0, {width, width}) : Tensors(2);
      const size_t each = kind_.activations.size();
      const Direction direction = {kernels[i],   recurrent_kernels[i],
                                   bias[0],      bias[1],
                                   peepholes[i], std::span(functions).subspan(i * each, each)};
      Tensors states;
      for (const Tensors& all : first_states) states.push_back(all[i]);
      const auto [last, outputs] = Run(direction, states, i == 1 || direction_ == "reverse");
      results[0].push_back(outputs);
      for (size_t k = 0; k < last.size(); ++k) results[1 + k].push_back(last[k]);
    }
    Values outputs(results.size());
    for (size_t k = 0; k < results.size(); ++k) {
      if (n_.wants(k))
        outputs[k] = k == 0 ? AllOutputs(results[k]) : InLayout(Packed(results[k], 0));
    }
    return outputs;
  }

 private:
  // Between the node's layout and that with the batch second.
  Value InLayout(const Value& x) const { return batch_is_first_ ? x.Transposed({1, 0, 2}) : x; }

  Tensors PerDirection(const Tensor& x) const {
    const Tensor wide = InFullPrecision(x);
    return count_ == 1 ? Tensors{WithoutAxis(wide, 0)} : CallAll<"Unpack">({wide}, {{"num", 2}});
  }

  Tensor Packed(const Tensors& parts, int64_t axis) const {
    return Cast(count_ == 1 ? WithAxis(parts[0], axis) : Call<"Pack">(parts, {{"axis", axis}}),
                n_.value(0).dtype());
  }

  // Stored as [time, batch, direction, units], which is how exporters go on to use it.
  Value AllOutputs(const Tensors& parts) const {
    return {Packed(parts, 2), batch_is_first_ ? Dims{1, 0, 2, 3} : Dims{0, 2, 1, 3}};
  }

  Tensors Weights(size_t input, const char* name, const Shape& shape, bool required) const {
    const Tensor all = ShapedInput(n_, input, name, shape, required);
    return all ? PerDirection(all) : Tensors(count_);
  }

  Tensors FirstStates(size_t state) const {
    if (!n_.has(5 + state)) return Tensors(count_, nn::ZeroState(x_, 1, units_));
    const Shape shape =
        batch_is_first_ ? Shape{x_.dim(1), count_, units_} : Shape{count_, x_.dim(1), units_};
    const Tensor all = ShapedInput(n_, 5 + state, state == 0 ? "initial_h" : "initial_c", shape);
    return PerDirection(InLayout(all).tensor());
  }

  Tensor Reversed(const Tensor& x) const {
    return lengths_ ? Call<"ReverseSequence">({x, lengths_}, {{"seq_dim", 0}, {"batch_dim", 1}})
                    : Call<"ReverseV2">({x, Ints({0})});
  }

  nn::Recurrence::Result Run(const Direction& direction, const Tensors& first,
                             bool backwards) const {
    const RecurrentCell cell = kind_.make(n_, direction);
    const Tensor product = TimesTransposed(backwards ? Reversed(x_) : x_, direction.kernel);
    Tensors sequences = {cell.bias ? Call<"BiasAdd">({product, cell.bias}) : product};
    if (lengths_) {
      const Tensor times = WithAxis(PositionsBelow(DimOf(x_, 0)), 1);
      sequences.push_back(WithAxis(Call<"Less">({times, lengths_}), 2));
    }
    const auto advance = [&](const Tensors& states, const Tensors& steps) {
      Tensors next = cell.advance(states, steps[0]);
      // A sequence that has ended keeps its states.
      for (size_t i = 0; lengths_ && i < next.size(); ++i) {
        next[i] = Select(steps[1], next[i], states[i]);
      }
      return next;
    };
    nn::Recurrence::Result result =
        nn::Recurrence{advance, 0, n_.wants(0), kMostUnrolledSteps}.Run(first, sequences);
    if (lengths_) {
      const Tensor zero = ScalarLike(0, x_);
      if (result.outputs) result.outputs = Select(sequences[1], result.outputs, zero);
      const Tensor has_steps = WithAxis(Call<"Greater">({lengths_, Int(0)}), 1);
      for (Tensor& state : result.states) state = Select(has_steps, state, zero);
    }
    if (backwards && result.outputs) result.outputs = Reversed(result.outputs);
    return result;
  }

  const NodeCall& n_;
  const RecurrentKind& kind_;
  const std::string direction_;
  const int64_t count_;  // Of directions.
  const bool batch_is_first_;
  Tensor x_;  // [time, batch, features]
  int64_t units_ = 0;
  Tensor lengths_;
};

Values TranslateRnn(const NodeCall& n) {
  return RecurrentNode(n, {1, 1, {"Tanh"}, PlainCellOf}).Translate();
}

Values TranslateGru(const NodeCall& n) {
  return RecurrentNode(n, {3, 1, {"Sigmoid", "Tanh"}, GruCellOf}).Translate();
}

Values TranslateLstm(const NodeCall& n) {
  return RecurrentNode(n, {4, 2, {"Sigmoid", "Tanh", "Tanh"}, LstmCellOf}).Translate();
}

}  // namespace

CAPSTAN_ONNX_FAMILY(RecurrentNets) {
  const std::string shared =
      " activation_alpha activation_beta activations clip direction hidden_size layout";
  ops.Add("RNN(X, W, R, B, sequence_lens, initial_h)" + shared, TranslateRnn);
  ops.Add("GRU(X, W, R, B, sequence_lens, initial_h) linear_before_reset" + shared, TranslateGru);
  ops.Add("LSTM(X, W, R, B, sequence_lens, initial_h, initial_c, P) input_forget" + shared,
          TranslateLstm);
}

}  // namespace capstan::onnx
