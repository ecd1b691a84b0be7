#include <algorithm>
#include <set>

#include "compiler/compile.h"
#include "compiler/outline.h"
#include "compiler/weights/remembered.h"
#include "compiler/weights/steady_values.h"
#include "compiler/wiring.h"

namespace capstan {
namespace {

constexpr size_t kLargestInnerConstant = 256;
// Results up to this large are kept whatever they come from.
constexpr double kSmallResultBytes = 64 << 10;
// So are those up to this many times the size of their weights, such as widened 16-bit floats.
constexpr double kUsualGrowth = 2;
// Codes of 2 bits grow this much. What grows more is a broadcast, and is cheap to make again.
constexpr double kMostGrowth = 16;
// A model is quantized to save memory, so only a small one is kept dequantized.
constexpr double kDequantizedBytes = 256 << 20;

// A group is an instruction, its root, with those that work only for it.
class WeightWork {
 public:
  explicit WeightWork(Program& program)
      : program_(program), wiring_(program), is_steady_(FindSteadyValues(program)) {}

  void Run() {
    const int count = static_cast<int>(program_.instructions.size());
    std::vector<int> root_of(count, -1);
    for (int s = count; s-- > 0;) {
      if (IsWork(program_.instructions[s])) root_of[s] = RootFor(s, root_of);
    }
    std::vector<std::vector<int>> groups(count);
    for (int s = 0; s < count; ++s) {
      if (root_of[s] >= 0) groups[root_of[s]].push_back(s);
    }
    for (const std::vector<int>& group : groups) {
      if (!group.empty()) Remember(group);
    }
    EraseEmptied(program_);
  }

 private:
  // A result goes to the host, which may write it.
  bool IsWork(const Program::Instruction& instruction) const {
    const auto may_be_kept = [&](int v) { return is_steady_[v] && !wiring_.IsResult(v); };
    return instruction.op && !instruction.required && !Is(instruction, "ReadVariableOp") &&
           !instruction.outputs.empty() && std::ranges::all_of(instruction.outputs, may_be_kept);
  }

  int RootFor(int s, const std::vector<int>& root_of) const {
    int root = -1;
    for (const int output : program_.instructions[s].outputs) {
      for (const int reader : wiring_.ReadersOf(output)) {
        if (root_of[reader] < 0 || (root >= 0 && root_of[reader] != root)) return s;
        root = root_of[reader];
      }
    }
    return root < 0 ? s : root;
  }

  // The largest comes first.
  std::vector<int> WeightsOf(const std::vector<int>& group) const {
    std::vector<int> weights;
    std::set<int> seen;
    for (const int s : group) {
      const Program::Instruction& instruction = program_.instructions[s];
      for (const int input : instruction.inputs) {
        const Tensor& constant = program_.values[input].constant;
        if (constant && constant.bytes() <= kLargestInnerConstant) continue;
        if (seen.insert(input).second) weights.push_back(input);
      }
      seen.insert(instruction.outputs.begin(), instruction.outputs.end());
    }
    std::ranges::stable_sort(weights, std::greater(),
                             [&](int v) { return HintedBytes(program_.values[v]); });
    return weights;
  }

  bool ClaimRoom(std::span<const int> weights, std::span<const int> results) {
    double read = 0;
    double kept = 0;
    for (const int v : weights) read += std::max(HintedBytes(program_.values[v]), 0.0);
    for (const int v : results) {
      if (HintedBytes(program_.values[v]) < 0) return false;
      kept += HintedBytes(program_.values[v]);
    }
    if (kept <= std::max(kSmallResultBytes, kUsualGrowth * read)) return true;
    if (kept > kMostGrowth * read || dequantized_bytes_ + kept > kDequantizedBytes) return false;
    dequantized_bytes_ += kept;
    return true;
  }

  void Remember(const std::vector<int>& group) {
    std::vector<Program::Instruction>& instructions = program_.instructions;
    // Another shape of a weight is a weight already.
    if (std::ranges::all_of(group, [&](int s) { return OnlyReshapes(instructions[s]); })) return;
    const std::vector<int> weights = WeightsOf(group);
    Program::Instruction call;
    call.inputs.append(weights);
    for (const int output : instructions[group.back()].outputs) {
      if (wiring_.IsUsed(output)) call.outputs.push_back(output);
    }
    if (weights.empty() || call.outputs.empty() || !ClaimRoom(weights, call.outputs)) return;
    std::vector<Program::Instruction> members;
    members.reserve(group.size());
    for (const int s : group) members.push_back(std::exchange(instructions[s], {}));
    call.compound = New<Remembered>(Excerpt(program_, std::move(members), weights, call.outputs));
    instructions[group.back()] = std::move(call);
  }

  Program& program_;
  const Wiring wiring_;
  const std::vector<bool> is_steady_;
  double dequantized_bytes_ = 0;
};

}  // namespace

void RememberWeightWork(Program& program) { WeightWork(program).Run(); }

}  // namespace capstan
