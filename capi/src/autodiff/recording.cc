#include "autodiff/recording.h"

#include <algorithm>

#include "runtime/call.h"
#include "runtime/debug/scopes.h"

namespace capstan {
namespace {

// Every handle of a concrete resource has the resource's id, so no op produces a new one.
bool IsNewValue(const Tensor& output) {
  return output.dtype() != DType::kResource || !output.has_data();
}

// Few enough that each array is under 1 KiB, which malloc serves from its cache.
constexpr size_t kUsualEntries = 20;

// The values of Recording::tracked.
constexpr uint8_t kTracked = 1;
constexpr uint8_t kLooseEnd = 2;

}  // namespace

bool CanHaveGradient(const Tensor& tensor) {
  const bool is_resource = tensor.dtype() == DType::kResource;
  return kDifferentiable.Contains(is_resource ? GradientTypeOf(tensor).dtype : tensor.dtype());
}

inline void Recording::Keep(Operand& operand, const Tensor& tensor, bool declared) {
  operand.saved = declared || !kInexact.Contains(tensor.dtype());
  if (!operand.saved) {
    operand.tensor = tensor.ShapeOnly();
    return;
  }
  operand.tensor = is_long && LifetimeOf(tensor) != nullptr ? tensor.Twin() : tensor;
  saved_elements += tensor.size();
}

void Recording::Follow(int32_t slot, Ref<Lifetime> lifetime) {
  if (std::ssize(lifetimes) <= slot) lifetimes.resize(slot + 1);
  lifetimes[slot] = std::move(lifetime);
}

int32_t Recording::SlotFor(uint64_t id) {
  // Grown first, so that a failed allocation cannot leave a slot without a flag.
  if (std::ssize(tracked) == slots.size()) tracked.push_back(0);
  return slots.FindOrAdd(id);
}

bool Recording::Watch(const Tensor& tensor) {
  if (Tracks(tensor) || !CanHaveGradient(tensor)) return false;
  const int32_t slot = SlotFor(tensor.id());
  tracked[slot] = kTracked;
  return true;
}

bool Recording::TracksId(uint64_t id) const {
  const int32_t slot = slots.Find(id);
  return slot >= 0 && tracked[slot] != 0;
}

void Recording::Add(const Op& op, TensorSpan inputs, TensorSpan outputs) {
  SmallVector<int32_t, 8> input_slots;
  bool any_known = false;
  bool any_tracked = false;
  for (const Tensor& input : inputs) {
    const int32_t slot = slots.Find(input.id());
    input_slots.push_back(slot);
    any_known |= slot >= 0;
    any_tracked |= slot >= 0 && tracked[slot] != 0;
  }
  if (!any_known || std::ranges::none_of(outputs, IsNewValue)) return;

  const auto carries = [](const Tensor& output) {
    return IsNewValue(output) && kDifferentiable.Contains(output.dtype());
  };
  if (entries.empty()) {
    // Growing from nothing would move everything several times, in even the smallest step.
    entries.reserve(kUsualEntries);
    operands.reserve(3 * kUsualEntries);
    tracked.reserve(2 * kUsualEntries);
  }
  Entry entry{&op, static_cast<uint32_t>(operands.size()), static_cast<uint32_t>(inputs.size()),
              static_cast<uint32_t>(outputs.size()),
              any_tracked && PassesGradient(op) && std::ranges::any_of(outputs, carries)};
  if (entry.passes_gradient) entry.origin = debug::OriginOfOp(trace);
  has_constant_inputs |= op.def().constant_inputs > 0;
  const Saves saves = op.gradient_override() ? op.gradient_override()->saves() : op.def().saves;
  const auto is_tracked = [&](size_t i) {
    return i < input_slots.size() && input_slots[i] >= 0 && tracked[input_slots[i]] != 0;
  };
  for (int i = 0; i < std::ssize(inputs); ++i) {
    Operand& operand = operands.emplace_back();
    operand.slot = input_slots[i];
    if (!entry.passes_gradient) continue;
    operand.tracked = is_tracked(i) && (op.gradient_override() || i >= op.def().constant_inputs);
    if (operand.tracked && std::exchange(tracked[operand.slot], kTracked) == kLooseEnd) {
      --loose_ends;
    }
    Keep(operand, inputs[i], saves.KeepsInput(i, is_tracked(i ^ 1)));
  }
  for (int i = 0; i < std::ssize(outputs); ++i) {
    Operand& operand = operands.emplace_back();
    if (IsNewValue(outputs[i])) operand.slot = SlotFor(outputs[i].id());
    if (is_long && LifetimeOf(outputs[i]) != nullptr) Follow(operand.slot, LifetimeOf(outputs[i]));
    ++loose_ends;
    if (!entry.passes_gradient) continue;
    operand.tracked = carries(outputs[i]);
    if (operand.tracked) {
      tracked[operand.slot] = kLooseEnd;
      outputs[i].AddWatchersUnshared(watcher);
    }
    Keep(operand, outputs[i], saves.KeepsOutput(i));
  }
  entries.push_back(std::move(entry));
}

void Recording::AddStandIn(const Op& op, std::span<const uint64_t> inputs, const Tensor& output) {
  Entry entry{&op, static_cast<uint32_t>(operands.size()), static_cast<uint32_t>(inputs.size()), 1,
              true};
  for (const uint64_t id : inputs) operands.push_back({Tensor(), SlotFor(id), false, true});
  const int32_t slot = SlotFor(output.id());
  Keep(operands.emplace_back(Operand{Tensor(), slot, false, true}), output, false);
  tracked[slot] = kTracked;
  // It is wanted only for the calls that use it, since it can be added again.
  const auto ended = New<Lifetime>();
  ended->End();
  Follow(slot, ended);
  entries.push_back(std::move(entry));
}

}  // namespace capstan
