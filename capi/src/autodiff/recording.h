#pragma once

#include <span>
#include <vector>

#include "autodiff/backward.h"
#include "autodiff/id_map.h"
#include "runtime/debug/origin.h"
#include "runtime/notes.h"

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
    Ref<const OpOrigin> origin = nullptr;
  };

  // Returns whether it was not watched before. A tensor that cannot have a gradient is ignored.
  bool Watch(const Tensor& tensor);
  bool Tracks(const Tensor& tensor) const { return TracksId(tensor.id()); }
  bool TracksId(uint64_t id) const;
  void Add(const Op& op, TensorSpan inputs, TensorSpan outputs);
  // Adds a call whose inputs are known only by id, and whose rule reads none of them.
  void AddStandIn(const Op& op, std::span<const uint64_t> inputs, const Tensor& output);

  // Whether the slot's tensor is known to be out of use.
  bool HasEnded(int32_t slot) const {
    return slot < std::ssize(lifetimes) && lifetimes[slot] && lifetimes[slot]->HasEndedFor(watcher);
  }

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
  // By slot. It is not 0 if a gradient can flow from there to a watched tensor.
  std::vector<uint8_t> tracked;
  // By slot, up to the last one that is followed.
  std::vector<Ref<Lifetime>> lifetimes;

  const Tracer* trace = nullptr;  // Where the calls went. It is only ever compared.

  uint64_t watcher = 0;  // The tape's bit, for the outputs that it tracks.
  bool is_long = false;  // If so it saves twins, which do not prolong lifetimes.
  int64_t saved_elements = 0;
  // Results that no later gradient could pass. Each finished step leaves at least one.
  int64_t loose_ends = 0;
  bool was_pruned = false;
  bool has_constant_inputs = false;  // Whether the op of any entry has.

 private:
  int32_t SlotFor(uint64_t id);
  void Keep(Operand& operand, const Tensor& tensor, bool declared);
  void Follow(int32_t slot, Ref<Lifetime> lifetime);
};

// Whether the tensor, or the variable behind it, is of a type that has gradients.
bool CanHaveGradient(const Tensor& tensor);

// False if the gradient stops at this op by design.
inline bool PassesGradient(const Op& op) {
  return op.gradient_override() != nullptr ||
         op.def().gradient_state != GradientState::kNotDifferentiable;
}

}  // namespace capstan
