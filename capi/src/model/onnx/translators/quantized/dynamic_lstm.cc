// ONNX Runtime's LSTM with quantized weights, which also quantizes what they multiply: the whole
// input at once, and the hidden state at each step.

#include "model/onnx/translator.h"
#include "model/onnx/translators/quantized/codes.h"
#include "model/onnx/translators/text/gate_functions.h"
#include "model/onnx/translators/text/operands.h"
#include "model/onnx/translators/text/products.h"

namespace capstan::onnx::quantized {
namespace {

Tensor DynamicallyRounded(const Tensor& x) {
  const DynamicCodes y(x);
  return Dequantized(y.codes, y.scale, y.zero).tensor();
}

class DynamicLstm {
 public:
  explicit DynamicLstm(const NodeCall& n)
      : n_(n),
        direction_(n.choice_attr("direction", {"forward", "reverse", "bidirectional"})),
        count_(direction_ == "bidirectional" ? 2 : 1),
        units_(n.int_attr("hidden_size")),
        width_(CheckedMultiply(units_, 4)),
        x_(ShapedInput(n, 0, "X", Shape::OfRank(3))) {
    Check(units_ > 0, "hidden_size must be positive, got {}", units_);
    if (!n.has(4)) return;
    lengths_ = CheckedLengths(ShapedInput(n, 4, "sequence_lens", {x_.dim(1)}), DimOf(x_, 0),
                              "sequence_lens");
    const Tensor times = WithAxis(WithAxis(PositionsBelow(DimOf(x_, 0)), 1), 2);
    is_running_ = Call<"Less">({times, WithAxis(lengths_, 1)});
    // Steps that no sequence reaches have no say in the range.
    x_ = ZeroUnless(Call<"Less">({times, Call<"Max">({lengths_, Int(0)})}), x_);
  }

  Tensors Translate() const {
    const std::vector<nn::GateFunction> functions =
        GateFunctionsOf(n_, {"Sigmoid", "Tanh", "Tanh"}, count_);
    std::vector<Tensors> parts(3);
    for (int64_t i = 0; i < count_; ++i) {
      const Tensors results = Run(i, std::span(functions).subspan(3 * i, 3));
      for (size_t k = 0; k < parts.size(); ++k) parts[k].push_back(results[k]);
    }
    return {Call<"Pack">(parts[0], {{"axis", 1}}), Call<"Pack">(parts[1]), Call<"Pack">(parts[2])};
  }

 private:
  static Tensor ZeroUnless(const Tensor& condition, const Tensor& x) {
    return Select(condition, x, ScalarLike(0, x));
  }

  // One direction's part of an input, where each has that shape.
  Tensor Part(int64_t direction, size_t input, const char* name, const Shape& shape) const {
    const Tensor all = ShapedInput(n_, input, name, Shape{count_}.Concat(shape));
    return Call<"GatherV2">({all, Int(direction), Int(0)});
  }

  // [rows, 4 units], from inputs `codes`, `scale` and the one after it.
  Tensor Kernel(int64_t direction, size_t codes, size_t scale, const char* name,
                int64_t rows) const {
    const Shape each = n_.value(scale).rank() == 1 ? Shape() : Shape{width_};
    return Dequantized(Part(direction, codes, name, {rows, width_}),
                       Part(direction, scale, "a scale", each),
                       Part(direction, scale + 1, "a zero point", each))
        .tensor();
  }

  Tensor FirstState(int64_t direction, size_t input, const char* name) const {
    return n_.has(input) ? Part(direction, input, name, {x_.dim(1), units_})
                         : nn::ZeroState(x_, 1, units_);
  }

  Tensor InOrderOf(int64_t direction, const Tensor& x) const {
    if (direction == 0 && direction_ != "reverse") return x;
    return lengths_ ? Call<"ReverseSequence">({x, lengths_}, {{"seq_dim", 0}, {"batch_dim", 1}})
                    : Call<"ReverseV2">({x, Ints({0})});
  }

  // The outputs, the last hidden state and the last cell state.
  Tensors Run(int64_t direction, std::span<const nn::GateFunction> functions) const {
    const Tensor recurrent_kernel = Kernel(direction, 2, 10, "R", units_);
    Tensors sequences = {MatrixProduct(DynamicallyRounded(InOrderOf(direction, x_)),
                                       Kernel(direction, 1, 8, "W", x_.dim(2)))};
    if (n_.has(3)) {
      const Tensor both = Part(direction, 3, "B", {CheckedMultiply(width_, 2)});
      sequences[0] = sequences[0] + Sum(Reshape(both, {2, width_}), Int(0));
    }
    if (lengths_) sequences.push_back(is_running_);
    const nn::LstmCell cell = {
        WithClip(n_, functions[0]), WithClip(n_, functions[1]), functions[2],
        n_.has(7) ? SplitAlong(Part(direction, 7, "P", {3 * units_}), 0, Dims(3, units_))
                  : Tensors(),
        n_.flag("input_forget")};

    // The states are the last output, which is 0 once a sequence has ended, and the two it keeps.
    const auto advance = [&](const Tensors& states, const Tensors& steps) -> Tensors {
      const Tensor sums = steps[0] + MatrixProduct(DynamicallyRounded(states[0]), recurrent_kernel);
      const Tensors gates = SplitAlong(sums, 1, Dims(4, units_));
      const Tensors next = cell.Advance(
          {.input = gates[0], .forget = gates[2], .candidate = gates[3], .output = gates[1]},
          states[2]);
      if (!lengths_) return {next[0], next[0], next[1]};
      return {ZeroUnless(steps[1], next[0]), Select(steps[1], next[0], states[1]),
              Select(steps[1], next[1], states[2])};
    };
    const Tensor hidden = FirstState(direction, 5, "initial_h");
    auto [results, outputs] = nn::Recurrence{.advance = advance, .most_unrolled = 1}.Run(
        {hidden, hidden, FirstState(direction, 6, "initial_c")}, sequences);
    results[0] = InOrderOf(direction, outputs);
    for (size_t k = 1; lengths_ && k < results.size(); ++k) {
      results[k] = ZeroUnless(WithAxis(Call<"Greater">({lengths_, Int(0)}), 1), results[k]);
    }
    return results;
  }

  const NodeCall& n_;
  const std::string direction_;
  const int64_t count_;  // Of directions.
  const int64_t units_;
  const int64_t width_;  // Of the four gates.
  Tensor x_;             // [time, batch, features]
  Tensor lengths_;
  Tensor is_running_;  // [time, batch, 1], if there are lengths.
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
