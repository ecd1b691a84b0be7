#include "autodiff/prune.h"

#include <algorithm>

namespace capstan {
namespace {

struct Survivors {
  std::vector<bool> entries;
  std::vector<bool> slots;
  size_t num_entries = 0;
  size_t num_operands = 0;
};

Survivors FindSurvivors(Recording& recording) {
  Survivors found{std::vector<bool>(recording.entries.size()),
                  std::vector<bool>(recording.slots.size(), true)};
  std::vector<bool> needed(recording.slots.size());
  const auto is_wanted = [&](const Operand& output) {
    return output.slot >= 0 && (needed[output.slot] || !recording.HasEnded(output.slot));
  };
  for (size_t i = recording.entries.size(); i-- > 0;) {
    const Recording::Entry& entry = recording.entries[i];
    if (std::ranges::none_of(recording.OutputsOf(entry), is_wanted)) {
      for (const Operand& output : recording.OutputsOf(entry)) {
        if (output.slot >= 0) found.slots[output.slot] = false;
      }
      continue;
    }
    found.entries[i] = true;
    ++found.num_entries;
    found.num_operands += entry.num_inputs + entry.num_outputs;
    for (const Operand& input : recording.InputsOf(entry)) {
      if (entry.passes_gradient && input.slot >= 0) needed[input.slot] = true;
    }
  }
  return found;
}

}  // namespace

std::shared_ptr<Recording> Pruned(Recording& recording) {
  const Survivors survivors = FindSurvivors(recording);
  if (survivors.num_entries == recording.entries.size()) return nullptr;

  // Whatever allocates comes first, so that a failure leaves the recording whole.
  auto kept = std::make_shared<Recording>();
  std::vector<int32_t> new_slots(recording.slots.size(), -1);
  const std::vector<uint64_t> ids = recording.slots.Ids();
  for (size_t slot = 0; slot < ids.size(); ++slot) {
    if (!survivors.slots[slot]) continue;
    new_slots[slot] = kept->slots.FindOrAdd(ids[slot]);
    kept->tracked.push_back(recording.tracked[slot]);
    kept->lifetimes.push_back(slot < recording.lifetimes.size() ? recording.lifetimes[slot]
                                                                : nullptr);
  }
  kept->entries.reserve(survivors.num_entries);
  kept->operands.reserve(survivors.num_operands);

  for (size_t i = 0; i < recording.entries.size(); ++i) {
    if (!survivors.entries[i]) continue;
    Recording::Entry& entry = kept->entries.emplace_back(std::move(recording.entries[i]));
    const size_t first = std::exchange(entry.first_operand, kept->operands.size());
    for (size_t j = 0; j < entry.num_inputs + entry.num_outputs; ++j) {
      Operand& operand = kept->operands.emplace_back(std::move(recording.operands[first + j]));
      if (operand.slot >= 0) operand.slot = new_slots[operand.slot];
      if (operand.saved) kept->saved_elements += operand.tensor.size();
    }
  }
  kept->stacked = recording.stacked;
  kept->has_constant_inputs = recording.has_constant_inputs;
  kept->trace = recording.trace;
  kept->watcher = recording.watcher;
  kept->is_long = kept->was_pruned = true;
  return kept;
}

}  // namespace capstan
