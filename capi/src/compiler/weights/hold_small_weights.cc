#include <algorithm>
#include <mutex>

#include "compiler/compile.h"
#include "compiler/outline.h"
#include "compiler/weights/remembered.h"
#include "compiler/weights/steady_values.h"
#include "compiler/wiring.h"
#include "core/weight_epoch.h"

namespace capstan {
namespace {

constexpr int64_t kFewestHeldReads = 8;
// A variable whose value is held has to copy it for its next update.
constexpr size_t kLargestHeldBytes = 16 << 10;

// Reads of small variables and light work on them. From the second run in which no weight has
// changed, it holds its results.
class HeldWeights final : public Program::Compound {
 public:
  // The program's results after the first `num_outputs` are the values that it read.
  HeldWeights(Program program, size_t num_outputs)
      : plan_(std::move(program)), num_outputs_(num_outputs) {}

  Tensors Run(const Frame& frame, Context& context, Tensors handles) const override {
    const uint64_t epoch = WeightEpoch();
    Tensors stale;  // Freed after the lock.
    std::unique_lock lock(mutex_);
    const bool repeats = IsCurrent(epoch, handles);
    if (repeats && !held_.empty()) return held_;
    if (!repeats) {
      std::swap(stale, held_);
      epoch_ = epoch;
      variables_.clear();
      for (const Tensor& handle : handles) variables_.push_back(handle.id());
    }
    lock.unlock();

    Tensors values = plan_.Run(frame, context, handles);
    const bool may_hold = repeats && std::ranges::all_of(values, [](const Tensor& value) {
                            return value.bytes() <= kLargestHeldBytes && value.derived() != nullptr;
                          });
    values.resize(num_outputs_);
    lock.lock();
    if (may_hold && held_.empty() && IsCurrent(epoch, handles)) held_ = values;
    return values;
  }

 private:
  bool IsCurrent(uint64_t epoch, TensorSpan handles) const {
    return epoch == epoch_ && std::ranges::equal(variables_, handles, {}, {}, &Tensor::id);
  }

  Plan plan_;
  size_t num_outputs_;
  mutable std::mutex mutex_;
  mutable uint64_t epoch_ = 0;
  mutable std::vector<uint64_t> variables_;
  mutable Tensors held_;
};

// Such a compound may hide a write.
bool MayHaveEffects(const Program::Instruction& instruction) {
  return instruction.MayWrite() || (instruction.compound && instruction.required);
}

// The reads before the first effect, and the light instructions that need nothing else.
std::vector<int> FindHeldInstructions(const Program& program) {
  std::vector<bool> is_held(program.values.size());
  const auto is_at_hand = [&](int v) { return is_held[v] || program.values[v].constant; };
  const auto seems_small = [&](int v) {
    const double bytes = HintedBytes(program.values[v]);
    return bytes >= 0 && bytes <= kLargestHeldBytes && kPlain.Contains(program.values[v].dtype);
  };
  std::vector<int> found;
  for (int s = 0; s < std::ssize(program.instructions); ++s) {
    const Program::Instruction& instruction = program.instructions[s];
    if (MayHaveEffects(instruction)) break;
    const bool is_light = OnlyReshapes(instruction) ||
                          dynamic_cast<const Remembered*>(instruction.compound.get()) != nullptr;
    const bool can_run = Is(instruction, "ReadVariableOp")
                             ? instruction.inputs[0] < program.num_arguments
                             : is_light && std::ranges::all_of(instruction.inputs, is_at_hand);
    if (!can_run || !std::ranges::all_of(instruction.outputs, seems_small)) continue;
    for (const int output : instruction.outputs) is_held[output] = true;
    found.push_back(s);
  }
  return found;
}

}  // namespace

void HoldSmallWeights(Program& program) {
  std::vector<Program::Instruction>& instructions = program.instructions;
  const auto updates = [&](const Program::Instruction& s) { return SeemsToUpdate(program, s); };
  if (std::ranges::any_of(instructions, updates)) return;
  const std::vector<int> held = FindHeldInstructions(program);
  const auto is_read = [&](int s) { return Is(instructions[s], "ReadVariableOp"); };
  if (std::ranges::count_if(held, is_read) < kFewestHeldReads) return;

  Program::Instruction call{.required = true};
  std::vector<int> reads;
  std::vector<Program::Instruction> members;
  for (const int s : held) {
    if (is_read(s)) {
      call.inputs.push_back(instructions[s].inputs[0]);
      reads.push_back(instructions[s].outputs[0]);
    }
    members.push_back(std::exchange(instructions[s], {}));
  }
  const std::vector<int> uses = CountUses(program);
  for (const Program::Instruction& member : members) {
    for (const int output : member.outputs) {
      if (uses[output] > 0) call.outputs.push_back(output);
    }
  }
  SmallVector<int, 2> results = call.outputs;
  results.append(reads);
  call.compound = New<HeldWeights>(Excerpt(program, std::move(members), call.inputs, results),
                                   call.outputs.size());
  instructions[held[0]] = std::move(call);
  EraseEmptied(program);
}

}  // namespace capstan
