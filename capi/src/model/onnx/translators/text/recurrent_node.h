#pragma once

#include "model/onnx/node_call.h"
#include "nn/composites/recurrence.h"

// What the translators of recurrent nodes share: their common inputs, and the directions.

namespace capstan::onnx {

// ONNX's order of an LSTM's gates.
inline constexpr char kOnnxLstmGates[] = "iofc";

// One direction's part of a node. What was left out is absent.
struct RecurrentDirection {
  Tensor BothBiases() const { return bias ? bias + recurrent_bias : Tensor(); }

  int64_t index;
  bool backwards;
  Tensor bias;
  Tensor recurrent_bias;
  Tensor peepholes;
  std::span<const GateFunction> functions;
  Tensors first_states;
};

struct RecurrentKind {
  int64_t gates;
  size_t states;
  std::vector<std::string> activations;
};

RecurrentKind LstmKind();
LstmCell LstmCellOf(const NodeCall& n, const RecurrentDirection& direction);

class RecurrentNode {
 public:
  // Gives outputs [time, batch, units] that are zero once a sequence has ended.
  using Runner = std::function<Recurrence::Result(const RecurrentDirection&)>;

  RecurrentNode(const NodeCall& n, RecurrentKind kind);

  Values Translate(const Runner& run) const;

  // Each direction's part of an input, where that has this shape.
  Tensors PerDirection(size_t input, const char* name, const Shape& shape,
                       bool required = true) const;

  const Tensor& x() const { return x_; }  // [time, batch, features]
  int64_t units() const { return units_; }
  int64_t width() const { return CheckedMultiply(kind_.gates, units_); }
  // These are absent unless the node has sequence_lens.
  const Tensor& lengths() const { return lengths_; }
  const Tensor& is_running() const { return is_running_; }  // [time, batch]

 private:
  Value InLayout(const Value& x) const;
  Tensors Unpacked(const Tensor& x) const;
  Tensor Packed(const Tensors& parts, int64_t axis) const;
  Value AllOutputs(const Tensors& parts) const;
  Tensors FirstStates(size_t state) const;

  const NodeCall& n_;
  const RecurrentKind kind_;
  const std::string direction_;
  const int64_t count_;  // Of directions.
  const bool batch_is_first_;
  Tensor x_;
  int64_t units_ = 0;
  Tensor lengths_;
  Tensor is_running_;
};

}  // namespace capstan::onnx
