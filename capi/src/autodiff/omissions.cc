#include "autodiff/omissions.h"

#include <algorithm>

namespace capstan {
namespace {

// How the targets depend on a tensor.
struct Ways {
  bool open = false;
  const Op* omitted_by = nullptr;

  void Add(const Ways& more) {
    open |= more.open;
    if (omitted_by == nullptr) omitted_by = more.omitted_by;
  }
};

int ConstantInputsOf(const Recording::Entry& entry) {
  return entry.op->gradient_override() == nullptr ? entry.op->def().constant_inputs : 0;
}

std::vector<Ways> WaysBySlot(Recording& recording, TensorSpan targets) {
  std::vector<Ways> ways(recording.slots.size());
  for (const Tensor& target : targets) {
    if (recording.Tracks(target)) ways[recording.slots.Find(target.id())].open = true;
  }
  for (size_t e = recording.entries.size(); e-- > 0;) {
    const Recording::Entry& entry = recording.entries[e];
    Ways after;
    for (const Operand& output : recording.OutputsOf(entry)) {
      if (output.tracked) after.Add(ways[output.slot]);
    }
    const std::span<Operand> inputs = recording.InputsOf(entry);
    for (int i = 0; i < std::ssize(inputs); ++i) {
      if (inputs[i].tracked) {
        ways[inputs[i].slot].Add(after);
      } else if (after.open && inputs[i].slot >= 0 && i < ConstantInputsOf(entry)) {
        ways[inputs[i].slot].Add({false, entry.op.get()});
      }
    }
  }
  return ways;
}

}  // namespace

void RequireWholeGradients(Recording& recording, const GradientRequest& request,
                           std::span<const Gradient> gradients) {
  if (!recording.has_constant_inputs) return;
  const std::vector<Ways> ways = WaysBySlot(recording, request.targets);
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (!gradients[i] || !recording.Tracks(request.sources[i])) continue;
    if (const Op* op = ways[recording.slots.Find(request.sources[i].id())].omitted_by) {
      Fail(Code::kUnimplemented,
           "{} has no gradient for its parameters, so that of source {} would lack a term; pass "
           "them through StopGradient to leave it out",
           op->name(), i);
    }
  }
}

}  // namespace capstan
