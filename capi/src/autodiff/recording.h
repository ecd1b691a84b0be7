#pragma once

#include <span>
#include <vector>

#include "autodiff/backward.h"
#include "autodiff/id_map.h"

namespace capstan {

// The calls that depend on watched tensors, in order, as flat arrays. Each tensor that they touch
// has a slot. Calls that no gradient can pass are kept too, without values, to explain a null.
struct Recording {
  struct Entry {
    Ref<const Op> op;
    uint32_t first_operand = 0;
    uint32_t num_inputs = 0;
    uint32_t num_outputs = 0;
    bool passes_gradient = false;
  };

  // Returns whether it was not watched before. A tensor that cannot have a gradient is ignored.
  bool Watch(const Tensor& tensor);
  bool Tracks(const Tensor& tensor) const;
  void Add(const Op& op, TensorSpan inputs, TensorSpan outputs);

  std::span<Operand> InputsOf(const Entry& entry) {
    return {operands.data() + entry.first_operand, entry.num_inputs};
  }
  std::span<Operand> OutputsOf(const Entry& entry) {
    return {operands.data() + entry.first_operand + entry.num_inputs, entry.num_outputs};
  }

  std::vector<Entry> entries;
  std::vector<Operand> operands;
  IdMap slots;
  Tensor stacked;  // Stands for all that a graph has pushed so far: see LinkStacks.
  std::vector<uint8_t>
      tracked;  // By slot: whether a gradient can flow from it to a watched tensor.

 private:
  int32_t SlotFor(const Tensor& tensor);
};

// Whether the tensor, or the variable behind it, is of a type that has gradients.
bool CanHaveGradient(const Tensor& tensor);

// False if the gradient stops at this op by design.
inline bool PassesGradient(const Op& op) {
  return op.gradient_override() != nullptr ||
         op.def().gradient_state != GradientState::kNotDifferentiable;
}

}  // namespace capstan
