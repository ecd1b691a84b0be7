#include "model/onnx/translators/text/recurrent_node.h"

#include "model/onnx/translator.h"
#include "model/onnx/translators/text/gate_functions.h"
#include "model/onnx/translators/text/operands.h"

namespace capstan::onnx {

RecurrentKind LstmKind() { return {4, 2, {"Sigmoid", "Tanh", "Tanh"}}; }

LstmCell LstmCellOf(const NodeCall& n, const RecurrentDirection& d) {
  return {kOnnxLstmGates,
          WithClip(n, d.functions[0]),
          WithClip(n, d.functions[1]),
          d.functions[2],
          d.peepholes ? CallAll<"Split">({Int(0), d.peepholes}, {{"num_split", 3}}) : Tensors(),
          n.flag("input_forget")};
}

RecurrentNode::RecurrentNode(const NodeCall& n, RecurrentKind kind)
    : n_(n),
      kind_(std::move(kind)),
      direction_(n.choice_attr("direction", {"forward", "reverse", "bidirectional"})),
      count_(direction_ == "bidirectional" ? 2 : 1),
      batch_is_first_(n.flag("layout")) {
  Check(n.value(0).rank() == 3 && n.value(2).rank() == 3, "X and R must have rank 3, got {} and {}",
        n.value(0).shape(), n.value(2).shape());
  x_ = InFullPrecision(InLayout(n.value(0)).tensor());
  if (!n.has_attr("hidden_size") && n.value(2).dim(2) < 0) FailUntilRun("the hidden size");
  units_ = n.int_attr("hidden_size", n.value(2).dim(2));
  Check(units_ > 0, "hidden_size must be positive, got {}", units_);
  if (!n.has(4)) return;
  lengths_ = CheckedLengths(ShapedInput(n, 4, "sequence_lens", {x_.dim(1)}), DimOf(x_, 0),
                            "sequence_lens");
  is_running_ = Call<"Less">({WithAxis(PositionsBelow(DimOf(x_, 0)), 1), lengths_});
}

Values RecurrentNode::Translate(const Runner& run) const {
  const Tensors biases = PerDirection(3, "B", {CheckedMultiply(width(), 2)}, false);
  const Tensors peepholes = PerDirection(7, "P", {CheckedMultiply(units_, 3)}, false);
  const std::vector<GateFunction> functions = GateFunctionsOf(n_, kind_.activations, count_);
  std::vector<Tensors> first_states;
  first_states.reserve(kind_.states);
  for (size_t i = 0; i < kind_.states; ++i) first_states.push_back(FirstStates(i));

  std::vector<Tensors> results(1 + kind_.states);
  for (int64_t i = 0; i < count_; ++i) {
    const Tensors bias = biases[i] ? SplitAlong(biases[i], 0, {width(), width()}) : Tensors(2);
    const size_t each = kind_.activations.size();
    Tensors states;
    for (const Tensors& all : first_states) states.push_back(all[i]);
    const auto [last, outputs] =
        run({i, i == 1 || direction_ == "reverse", bias[0], bias[1], peepholes[i],
             std::span(functions).subspan(i * each, each), states});
    results[0].push_back(outputs);
    for (size_t k = 0; k < last.size(); ++k) {
      results[1 + k].push_back(lengths_ ? Select(WithAxis(Call<"Greater">({lengths_, Int(0)}), 1),
                                                 last[k], ScalarLike(0, x_))
                                        : last[k]);
    }
  }
  Values outputs(results.size());
  for (size_t k = 0; k < results.size(); ++k) {
    if (n_.wants(k)) outputs[k] = k == 0 ? AllOutputs(results[k]) : InLayout(Packed(results[k], 0));
  }
  return outputs;
}

Tensors RecurrentNode::PerDirection(size_t input, const char* name, const Shape& shape,
                                    bool required) const {
  const Tensor all = ShapedInput(n_, input, name, Shape{count_}.Concat(shape), required);
  return all ? Unpacked(all) : Tensors(count_);
}

// Between the node's layout and that with the batch second.
Value RecurrentNode::InLayout(const Value& x) const {
  return batch_is_first_ ? x.Transposed({1, 0, 2}) : x;
}

Tensors RecurrentNode::Unpacked(const Tensor& x) const {
  const Tensor wide = kInteger.Contains(x.dtype()) ? x : InFullPrecision(x);
  return count_ == 1 ? Tensors{WithoutAxis(wide, 0)} : CallAll<"Unpack">({wide}, {{"num", 2}});
}

Tensor RecurrentNode::Packed(const Tensors& parts, int64_t axis) const {
  return Cast(count_ == 1 ? WithAxis(parts[0], axis) : Call<"Pack">(parts, {{"axis", axis}}),
              n_.value(0).dtype());
}

// Stored as [time, batch, direction, units], which is how exporters go on to use it.
Value RecurrentNode::AllOutputs(const Tensors& parts) const {
  return {Packed(parts, 2), batch_is_first_ ? Dims{1, 0, 2, 3} : Dims{0, 2, 1, 3}};
}

Tensors RecurrentNode::FirstStates(size_t state) const {
  if (!n_.has(5 + state)) return Tensors(count_, nn::ZeroState(x_, 1, units_));
  const Shape shape =
      batch_is_first_ ? Shape{x_.dim(1), count_, units_} : Shape{count_, x_.dim(1), units_};
  const Tensor all = ShapedInput(n_, 5 + state, state == 0 ? "initial_h" : "initial_c", shape);
  return Unpacked(InLayout(all).tensor());
}

}  // namespace capstan::onnx
