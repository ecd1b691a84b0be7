#pragma once

#include <span>

#include "autodiff/gradient.h"
#include "runtime/table/op.h"

namespace capstan {

// An input or output of a recorded call.
struct Operand {
  Tensor tensor;         // The value, or a stand-in for its shape.
  int32_t slot = -1;     // Where its gradient collects, if the tape tracks it.
  bool saved = false;    // Whether the rule declared that it reads the value.
  bool tracked = false;  // Whether a gradient can flow to it.
};

// What a gradient rule sees. A rule calls ordinary ops (runtime/call.h) and never asks whether they
// run or are traced, so it must work when dimensions, ranks and values are unknown.
class Backward {
 public:
  Backward(const Op& op, std::span<const Operand> inputs, std::span<const Operand> outputs,
           std::span<Gradient> grads, const uint8_t* needed_slots, uint64_t sweep_id)
      : op_(op),
        inputs_(inputs),
        outputs_(outputs),
        grads_(grads),
        needed_slots_(needed_slots),
        sweep_id_(sweep_id) {}

  const Op& op() const { return op_; }
  template <typename T>
  const T& attr(AttrName name) const {
    return op_.attr<T>(name);
  }
  int num_inputs() const { return static_cast<int>(inputs_.size()); }
  int num_outputs() const { return static_cast<int>(outputs_.size()); }

  // Values. They fail unless the rule's Saves covers them.
  const Tensor& input(int i) const { return Saved(inputs_[i], "input", i); }
  const Tensor& output(int i) const { return Saved(outputs_[i], "output", i); }
  // For the dtype and shape only, and for the `like` of ShapeOf, ZerosFor, SumLike and so on.
  const Tensor& input_like(int i) const { return inputs_[i].tensor; }
  const Tensor& output_like(int i) const { return outputs_[i].tensor; }

  // At least one output has a gradient. For the others grad() makes zeros.
  bool has_grad(int i) const { return static_cast<bool>(grads_[i]); }
  const Tensor& grad(int i) const;
  // Possibly absent, and possibly sparse if the op AcceptsSparseGradient.
  const Gradient& raw_grad(int i) const { return grads_[i]; }

  // At least one input needs a gradient. One given for any other is ignored.
  bool needs(int i) const { return inputs_[i].tracked && needed_slots_[inputs_[i].slot] != 0; }
  // `compute()` if input i needs a gradient, and otherwise an absent one.
  template <typename Compute>
  Gradient For(int i, const Compute& compute) const {
    return needs(i) ? Gradient(compute()) : Gradient();
  }

  // The same for every rule of one gradient computation, those in function bodies included.
  uint64_t sweep_id() const { return sweep_id_; }

 private:
  static const Tensor& Saved(const Operand& operand, const char* role, int i);

  const Op& op_;
  std::span<const Operand> inputs_;
  std::span<const Operand> outputs_;
  std::span<Gradient> grads_;
  const uint8_t* needed_slots_;
  uint64_t sweep_id_;
};

}  // namespace capstan
