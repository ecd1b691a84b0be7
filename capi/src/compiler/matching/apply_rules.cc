#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "compiler/matching/rule.h"
#include "compiler/outline.h"

namespace capstan::matching {
namespace {

void AddRootOps(const Pattern& pattern, std::vector<std::string_view>& ops) {
  const Pattern::Node& node = pattern.node();
  for (const std::string& op : node.ops) {
    if (std::ranges::count(ops, op) == 0) ops.push_back(op);
  }
  if (node.kind != Pattern::Node::Kind::kChoice) return;
  for (const Pattern& alternative : node.parts) AddRootOps(alternative, ops);
}

class Sweep {
 public:
  Sweep(Program& program, std::span<const Rule> rules)
      : program_(program), matcher_(program), uses_(CountUses(program)) {
    for (const Rule& rule : rules) {
      std::vector<std::string_view> ops;
      AddRootOps(rule.pattern, ops);
      for (const std::string_view op : ops) rules_[op].push_back(&rule);
    }
  }

  bool Run() {
    std::vector<Program::Instruction>& instructions = program_.instructions;
    std::vector<bool> is_dead(instructions.size());
    for (int place = static_cast<int>(instructions.size()); place-- > 0;) {
      const Program::Instruction& instruction = instructions[place];
      is_dead[place] = !instruction.required && NumUsedOutputs(instruction) == 0;
      if (!is_dead[place] && !TryRules(place)) continue;
      for (const int input : instruction.inputs) --uses_[input];
    }
    if (replacements_.empty()) return false;

    std::vector<int> renamed(program_.values.size());
    std::iota(renamed.begin(), renamed.end(), 0);
    std::vector<Program::Instruction> rewritten;
    const auto append = [&](Program::Instruction& instruction) {
      for (int& input : instruction.inputs) input = renamed[input];
      rewritten.push_back(std::move(instruction));
    };
    for (int place = 0; place < std::ssize(instructions); ++place) {
      if (const auto found = replacements_.find(place); found != replacements_.end()) {
        for (Program::Instruction& emitted : found->second.instructions) append(emitted);
        renamed[found->second.old_value] = renamed[found->second.new_value];
      } else if (!is_dead[place]) {
        append(instructions[place]);
      }
    }
    instructions = std::move(rewritten);
    for (int& result : program_.results) result = renamed[result];
    return true;
  }

 private:
  struct Replacement {
    std::vector<Program::Instruction> instructions;
    int old_value;
    int new_value;
  };

  int64_t NumUsedOutputs(const Program::Instruction& instruction) const {
    return std::ranges::count_if(instruction.outputs, [&](int value) { return uses_[value] > 0; });
  }

  bool TryRules(int place) {
    const Program::Instruction& instruction = program_.instructions[place];
    if (!instruction.op || NumUsedOutputs(instruction) != 1) return false;
    const auto candidates = rules_.find(instruction.op->name());
    if (candidates == rules_.end()) return false;
    const int root =
        *std::ranges::find_if(instruction.outputs, [&](int value) { return uses_[value] > 0; });
    return std::ranges::any_of(candidates->second, [&](const Rule* rule) {
      std::optional<Match> match = matcher_.Find({{rule->pattern, root}}, [&](const Match& m) {
        return IsSelfContained(m, place) && (!rule->condition || rule->condition(m));
      });
      return match && Replace(*rule, Rewrite(std::move(*match), program_, root), place, root);
    });
  }

  // Whether the matched ops that are not Shared die with the root.
  bool IsSelfContained(const Match& match, int root_place) const {
    const std::vector<int> places = match.Instructions();
    if (places.empty()) return false;
    std::vector<int> released;
    for (size_t i = places.size(); i-- > 0;) {
      const Program::Instruction& instruction = program_.instructions[places[i]];
      const auto is_released = [&](int v) { return std::ranges::count(released, v) == uses_[v]; };
      const auto may_live = [&](const Match::Binding& binding) {
        return binding.shared && matcher_.ProducerOf(binding.value) == places[i];
      };
      if (places[i] == root_place ||
          (!instruction.required && std::ranges::all_of(instruction.outputs, is_released))) {
        released.insert(released.end(), instruction.inputs.begin(), instruction.inputs.end());
      } else if (std::ranges::none_of(match.bindings(), may_live)) {
        return false;
      }
    }
    return true;
  }

  bool Replace(const Rule& rule, Rewrite rewrite, int place, int root) {
    int value = -1;
    try {
      value = rule.replacement(rewrite);
    } catch (const Error&) {
      return false;  // The matched ops say what is wrong, when they run.
    }
    std::vector<Program::Instruction> emitted = rewrite.TakeEmitted();
    const Program::Instruction& old = program_.instructions[place];
    if (old.required && emitted.empty()) return false;
    uses_.resize(program_.values.size());
    for (Program::Instruction& instruction : emitted) {
      instruction.name = old.name;
      instruction.required = old.required;
      for (const int input : instruction.inputs) ++uses_[input];
    }
    uses_[value] += uses_[root];
    Program::Value& made = program_.values[value];
    if (!emitted.empty() && !made.constant)
      made.shape = Merge(made.shape, program_.values[root].shape).value_or(made.shape);
    replacements_.emplace(place, Replacement{std::move(emitted), root, value});
    return true;
  }

  Program& program_;
  Matcher matcher_;
  std::vector<int> uses_;
  std::unordered_map<std::string_view, std::vector<const Rule*>> rules_;
  std::unordered_map<int, Replacement> replacements_;
};

}  // namespace

bool ApplyRules(Program& program, std::span<const Rule> rules) {
  return Sweep(program, rules).Run();
}

}  // namespace capstan::matching
