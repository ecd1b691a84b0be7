#pragma once

#include <functional>
#include <span>
#include <utility>
#include <vector>

#include "compiler/matching/match.h"  // IWYU pragma: export

namespace capstan::matching {

// The tensors that a match's leaves have in one run.
class Operands {
 public:
  using Places = std::vector<std::pair<Pattern::Node const*, int>>;

  Operands(const Places& places, TensorSpan inputs) : places_(places), inputs_(inputs) {}

  // Absent for a part that matched nothing, or that is computed inside the match.
  Tensor operator[](const Pattern& leaf) const;

 private:
  const Places& places_;
  TensorSpan inputs_;
};

// Calls ops (runtime/call.h) to compute what the matched ones would. It gives an absent tensor,
// before it has called any, if it does not take these operands. In a trace they are symbolic.
using Shortcut = std::function<Tensor(const Operands&)>;

// A match, and the instructions that will take its place. Values are numbers, as in a Program.
class Rewrite : public Match {
 public:
  Rewrite(Match match, Program& program, int root);

  int Constant(Tensor value);
  // The first output of a new instruction. If the op's shape rule refuses the hints, the rule does
  // not fire. A fused op is prepared from GetFusedOp.
  int Emit(Ref<const Op> op, SmallVector<int, 4> inputs);
  int Emit(std::string_view op, SmallVector<int, 4> inputs, const Attrs& attrs = {}) {
    return Emit(Prepare(op, attrs), std::move(inputs));
  }
  // A compound with one output, which is of the root's type.
  int Emit(Ref<const Program::Compound> compound, SmallVector<int, 4> inputs);
  // For a replacement that is right only for some shapes: a compound that tries `shortcut` on each
  // run, and else runs the matched ops, which then broadcast or fail as they always did.
  int Guarded(Shortcut shortcut);

  // The matched ops as a program. Its arguments are `leaves`, which this sets, constants included.
  Program Matched(SmallVector<int, 4>& leaves) const;

  std::vector<Program::Instruction> TakeEmitted() { return std::move(emitted_); }

 private:
  Program& program_;
  int root_;
  std::vector<Program::Instruction> emitted_;
};

// It fires where the pattern matches, the condition (if any) holds, and no value that is computed
// inside the pattern is used outside, unless it is Shared.
struct Rule {
  Pattern pattern;
  Condition condition;
  // Gives the value that stands for the pattern's: a new one, or one that is computed before it.
  std::function<int(Rewrite&)> replacement;
};

// One sweep from the last instruction to the first, so a larger pattern wins over its parts, and an
// earlier rule over a later one. What it emits is not matched again. It removes what it makes dead,
// and says whether any rule fired. The program must have been simplified and pruned.
bool ApplyRules(Program& program, std::span<const Rule> rules);

}  // namespace capstan::matching
