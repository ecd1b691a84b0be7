#include <algorithm>
#include <map>
#include <numeric>
#include <queue>

#include "compiler/bands/banded_group.h"
#include "compiler/bands/row_wise.h"
#include "compiler/compile.h"
#include "compiler/outline.h"

namespace capstan {
namespace {

// Instructions with no side effect between them, which may therefore run in any order of their
// data.
class Stretch {
 public:
  Stretch(Program& program, const std::vector<int>& uses,
          std::span<Program::Instruction> instructions)
      : program_(program), uses_(uses), instructions_(instructions), leader_(instructions.size()) {
    std::iota(leader_.begin(), leader_.end(), 0);
    for (int s = 0; s < std::ssize(instructions); ++s) {
      hows_.push_back(instructions[s].op ? RowWise::Of(program, instructions[s]) : std::nullopt);
      for (const int output : instructions[s].outputs) producer_[output] = s;
    }
  }

  void AppendToProgram() {
    Connect();
    std::vector<std::vector<int>> groups(instructions_.size());
    for (int s = 0; s < std::ssize(instructions_); ++s) groups[LeaderOf(s)].push_back(s);
    for (std::vector<int>& group : groups) {
      if (group.size() < 2 || Pays(group)) continue;
      for (const int s : std::exchange(group, {})) groups[leader_[s] = s] = {s};
    }
    AppendInOrder(groups);
  }

 private:
  // -1 if it comes from before.
  int ProducerOf(int value) const {
    const auto found = producer_.find(value);
    return found != producer_.end() ? found->second : -1;
  }

  // A group's leader is its last instruction.
  int LeaderOf(int s) {
    while (leader_[s] != s) s = leader_[s] = leader_[leader_[s]];
    return s;
  }

  // Row-wise instructions have odd phases and all others even ones, each as early as its inputs
  // allow. Only instructions of one phase are grouped, so no group needs a value that is made from
  // its own.
  void Connect() {
    std::vector<int> phases(instructions_.size());
    for (int s = 0; s < std::ssize(instructions_); ++s) {
      const std::span<const int> inputs = instructions_[s].inputs;
      int& phase = phases[s];
      for (size_t i = 0; i < inputs.size(); ++i) {
        const int producer = ProducerOf(inputs[i]);
        const bool needs_all_rows = hows_[s] && !hows_[s]->FollowsRows(i);
        if (producer >= 0) phase = std::max(phase, phases[producer] + (needs_all_rows ? 1 : 0));
      }
      if ((phase % 2 == 1) != hows_[s].has_value()) ++phase;
      for (const int input : inputs) {
        const int producer = ProducerOf(input);
        if (hows_[s] && producer >= 0 && phases[producer] == phase) leader_[LeaderOf(producer)] = s;
      }
    }
  }

  // One product with nothing but loops around it is better served by the other passes.
  bool Pays(const std::vector<int>& group) const {
    const auto count = [&](RowWise::Kind kind) {
      return std::ranges::count_if(group, [&](int s) { return hows_[s]->kind == kind; });
    };
    return count(RowWise::Kind::kProduct) >= 1 &&
           std::ssize(group) - count(RowWise::Kind::kLoop) >= 2;
  }

  // The order stays, except that what needs a group's values waits for its last instruction.
  void AppendInOrder(const std::vector<std::vector<int>>& groups) {
    std::vector<int> awaited(instructions_.size());
    std::vector<std::vector<int>> readers(instructions_.size());
    for (int s = 0; s < std::ssize(instructions_); ++s) {
      for (const int input : instructions_[s].inputs) {
        const int producer = ProducerOf(input);
        if (producer < 0 || LeaderOf(producer) == LeaderOf(s)) continue;
        ++awaited[LeaderOf(s)];
        readers[LeaderOf(producer)].push_back(LeaderOf(s));
      }
    }
    std::priority_queue<int, std::vector<int>, std::greater<>> ready;
    for (int s = 0; s < std::ssize(instructions_); ++s) {
      if (!groups[s].empty() && awaited[s] == 0) ready.push(s);
    }
    while (!ready.empty()) {
      const int next = ready.top();
      ready.pop();
      program_.instructions.push_back(groups[next].size() == 1 ? std::move(instructions_[next])
                                                               : Banded(groups[next]));
      for (const int reader : readers[next]) {
        if (--awaited[reader] == 0) ready.push(reader);
      }
    }
  }

  Program::Instruction Banded(const std::vector<int>& group) {
    std::vector<Program::Instruction> instructions;
    instructions.reserve(group.size());
    for (const int s : group) instructions.push_back(std::move(instructions_[s]));
    Outline outline(program_, uses_, std::move(instructions));
    outline.call.name.clear();  // A profile shows its members one by one.
    outline.call.compound = New<BandedGroup>(outline.inner, CompileWithoutBands(outline.inner));
    return std::move(outline.call);
  }

  Program& program_;
  const std::vector<int>& uses_;
  std::span<Program::Instruction> instructions_;
  std::vector<std::optional<RowWise>> hows_;
  std::vector<int> leader_;
  std::map<int, int> producer_;
};

}  // namespace

void BandRows(Program& program) {
  const std::vector<int> uses = CountUses(program);
  std::vector<Program::Instruction> instructions = std::exchange(program.instructions, {});
  program.instructions.reserve(instructions.size());
  const auto is_product = [](const Program::Instruction& instruction) {
    return instruction.op && instruction.op->name() == "MatMul";
  };
  for (auto begin = instructions.begin(); begin != instructions.end();) {
    auto end = std::ranges::find_if(begin, instructions.end(), &Program::Instruction::MayWrite);
    if (std::any_of(begin, end, is_product)) {
      Stretch(program, uses, {begin, end}).AppendToProgram();
      begin = end;
    }
    if (end != instructions.end()) ++end;
    std::move(std::exchange(begin, end), end, std::back_inserter(program.instructions));
  }
}

}  // namespace capstan
