#include "autodiff/explain.h"

#include <algorithm>

#include "runtime/call.h"
#include "runtime/variable.h"

namespace capstan {
namespace {

// How a tensor depends on the source.
struct Link {
  bool reached = false;
  const Op* cut_by = nullptr;  // The op that stops the gradient, unless some path is open.

  bool open() const { return reached && cut_by == nullptr; }
};

// An op that reads only a shape is a poor explanation when another path is cut as well.
int Rank(const Link& link) {
  if (!link.reached || link.open()) return link.reached ? 3 : 0;
  const std::string& name = link.cut_by->name();
  const bool reads_shape = name == "Shape" || name == "ShapeN" || name == "Size" ||
                           name == "Rank" || name == "ZerosLike" || name == "OnesLike";
  return reads_shape ? 1 : 2;
}

void KeepBetter(Link& kept, const Link& other) {
  if (Rank(other) > Rank(kept)) kept = other;
}

std::string ExplainUnwatched(const Tensor& source) {
  const auto* variable = source.As<Variable>();
  if (variable == nullptr) return "the source was not watched: watch it before it is used";
  if (!variable->trainable()) {
    return "the source was not watched: it is a variable that is not trainable";
  }
  return "the source was not watched: the variable was never used while the tape was recording, "
         "or the tape does not watch accessed variables";
}

}  // namespace

std::string ExplainNull(Recording& recording, TensorSpan targets, const Tensor& source) {
  if (!CanHaveGradient(source)) {
    const DType dtype = GradientTypeOf(source).dtype;
    return fmt::format("the source is {} ({}), and only floating-point values have gradients",
                       kInteger.Contains(dtype) ? "an integer" : "not a number", dtype);
  }
  if (std::ranges::count(targets, source.id(), &Tensor::id) > 0) return "";
  if (!recording.Tracks(source)) return ExplainUnwatched(source);

  std::vector<Link> links(recording.slots.size());
  links[recording.slots.Find(source.id())].reached = true;
  bool used = false;
  for (const Recording::Entry& entry : recording.entries) {
    Link best;
    for (const Operand& input : recording.InputsOf(entry)) {
      if (input.slot < 0) continue;
      Link link = links[input.slot];
      if (link.open() && !input.tracked) link.cut_by = entry.op.get();
      KeepBetter(best, link);
    }
    used |= best.reached;
    for (const Operand& output : recording.OutputsOf(entry)) {
      if (output.slot < 0) continue;
      KeepBetter(links[output.slot],
                 best.open() && !output.tracked ? Link{true, entry.op.get()} : best);
    }
  }

  Link best;
  for (const Tensor& target : targets) {
    const int32_t slot = recording.slots.Find(target.id());
    if (slot >= 0) KeepBetter(best, links[slot]);
  }
  if (best.open()) return "";
  if (best.reached) return fmt::format("the gradient was cut off by {}", best.cut_by->name());
  if (recording.was_pruned) {
    return "no target depends on the source, unless through an op that stops the gradient";
  }
  if (!used) return "the source was never used while it was watched and the tape was recording";
  return "the source was never used to compute a target while the tape was recording";
}

}  // namespace capstan
